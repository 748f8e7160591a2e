package remotingfront

import (
	"context"
	"io"
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// What is acknowledged must reach every client as it was sent. That matters beyond the
// message itself: Java drops the rest of a page that it cannot decode, and commits past it.

// checkHeader refuses what a send's header says about its message, if that cannot be kept.
func checkHeader(record *message.Record, sysFlag int32) error {
	undecided := sysFlag&message.SysPrepared != 0 // a rollback has this bit too
	switch {
	case sysFlag&^message.SysKnown != 0:
		return illegal("sysFlag has the bits %#x, and this broker has no batch queues or other use for them", uint32(sysFlag&^message.SysKnown))
	case sysFlag&message.SysTransactionMask == message.SysRollback:
		return illegal("sysFlag marks the message as rolled back")
	case undecided && !strings.EqualFold(record.Properties.Get(message.PropertyTransaction), "true"):
		return illegal("sysFlag marks a transactional message, but property %s is not true", message.PropertyTransaction)
	case record.ReconsumeTimes < 0:
		return illegal("reconsumeTimes is negative")
	}
	return record.Properties.Check(checkSupported)
}

func checkSupported(property string) error {
	switch property {
	case "INNER_MULTI_DISPATCH":
		return illegal("property %s asks for light message queues, which this broker does not have", property)
	case "TIMER_DEL_UNIQKEY":
		return illegal("property %s is not supported: withdraw a delayed message with its recall handle", property)
	}
	return nil
}

// decoderMemory is the most that a codec's decoder takes. A body of a few bytes can ask for all of it.
var decoderMemory = map[int32]int64{message.SysCodecLZ4: 16 << 20, message.SysCodecZstd: largestDecoder}

const leastDecoder, largestDecoder = 1 << 20, message.MaxExpandedSize + 8<<20

// expandedSize expands a compressed body, which is the only way to know that it can be.
func (r *room) expandedSize(record *message.Record) (size int64, err error) {
	size = int64(len(record.Body))
	if size > 0 && record.SysFlag&message.SysCompressed != 0 {
		memory := max(decoderMemory[record.SysFlag&message.SysCodecMask], leastDecoder)
		_ = r.decoders.Acquire(context.Background(), memory) // it fails only with its context
		size, err = message.Expand(io.Discard, record.Body, record.SysFlag)
		r.decoders.Release(memory)
	}
	switch {
	case err != nil:
		return 0, illegal("the body is marked as compressed, but cannot be expanded: %v", err)
	case size == 0:
		return 0, illegal("the body is empty")
	}
	return size, nil
}

func (r *room) checkBody(record *message.Record) error {
	_, err := r.expandedSize(record)
	return err
}

// checkBatchBodies lets a batch cost no more work than a single message may.
func (r *room) checkBatchBodies(records []message.Record) error {
	total := int64(0)
	for i := range records {
		size, err := r.expandedSize(&records[i])
		if err != nil {
			return inBatch(i, err)
		}
		if total += size; total > message.MaxExpandedSize {
			return illegal("the batch expands to more than %d bytes", message.MaxExpandedSize)
		}
	}
	return nil
}

// inBatch says which message of a batch a refusal is about.
func inBatch(index int, refusal error) error {
	return illegal("message %d of the batch: %s", index+1, remoting.ErrorReply(refusal).Remark)
}

// checkReplyBody allows for the Go client. It marks a large reply as compressed without
// compressing it, and its CreateReplyMessage makes replies with no body.
func (r *room) checkReplyBody(request *remoting.Command, record *message.Record) error {
	if !remoting.FitsFrame(len(record.Body), len(record.Properties)) {
		return illegal("the reply and its properties are too large for a frame to the requester")
	}
	err := r.checkBody(record)
	if err == nil || request.Language != remoting.LanguageGo || !strings.HasSuffix(record.Topic, message.ReplySuffix) {
		return err
	}
	record.SysFlag &^= message.SysCompressed | message.SysCodecMask
	return nil
}
