package popping

import (
	"hash/fnv"
	"math"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// ErrStaleHandle refuses a handle that is malformed, or whose delivery is over without an acknowledgement.
var ErrStaleHandle = message.Errorf(message.NotFound, "the receipt handle is not valid: its message has been delivered again since, or its group was reset")

// firstReceipt is above the numbers to which RocketMQ's clients give a meaning.
const firstReceipt = 1000

// Handle names one delivery of a message, within its group and topic. It holds for the whole of that delivery.
type Handle struct {
	Queue  int32
	Offset int64
	// Receipt tells the delivery from the message's others.
	Receipt int32
	// Retry says that the message is in the group's retry topic.
	Retry bool
}

// String returns the text that ParseHandle reads.
func (h Handle) String() string {
	text := append(make([]byte, 0, 48), "t-"...)
	if h.Retry {
		text[0] = 'r'
	}
	text = append(strconv.AppendInt(text, int64(h.Queue), 10), '-')
	text = append(strconv.AppendInt(text, h.Offset, 10), '-')
	return string(strconv.AppendInt(text, int64(h.Receipt), 10))
}

// ParseHandle returns ErrStaleHandle for any text that String did not write.
func ParseHandle(text string) (Handle, error) {
	mark, rest, _ := strings.Cut(text, "-")
	queueText, rest, _ := strings.Cut(rest, "-")
	offsetText, receiptText, _ := strings.Cut(rest, "-")
	queue, queueErr := strconv.ParseUint(queueText, 10, 31)
	offset, offsetErr := strconv.ParseUint(offsetText, 10, 63)
	receipt, receiptErr := strconv.ParseUint(receiptText, 10, 31)
	if mark != "t" && mark != "r" || queueErr != nil || offsetErr != nil || receiptErr != nil {
		return Handle{}, ErrStaleHandle
	}
	return Handle{Queue: int32(queue), Offset: int64(offset), Receipt: int32(receipt), Retry: mark == "r"}, nil
}

func (h Handle) delivery(group, topic string) fsm.Delivery {
	if h.Retry {
		topic = message.RetryTopicPrefix + group
	}
	return fsm.Delivery{Group: group, Topic: topic, Queue: h.Queue, Offset: h.Offset, Receipt: h.Receipt}
}

// receiptFor returns the receipt of a receive. That of an attempt ID is the same under every leader.
func (p *Popping) receiptFor(request *Request) int32 {
	number := uint64(p.receipts.Add(1))
	if request.AttemptID != "" {
		number = digest(request.Topic, request.AttemptID)
	}
	return firstReceipt + int32(number%(math.MaxInt32-firstReceipt))
}

// digest is never zero. The log keeps its results, so it must stay as it is.
func digest(scope, name string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(scope + " " + name)) // it cannot fail
	return max(hash.Sum64(), 1)
}
