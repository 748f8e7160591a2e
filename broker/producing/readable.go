package producing

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// What is acknowledged must reach every client as it was sent. That matters beyond the
// message itself: Java drops the rest of a page that it cannot decode, and commits past it.

// sparePropertyBytes is kept free in a message's properties for those that a retry or a
// dead letter adds, so that what was accepted can always be sent back.
const sparePropertyBytes = 512

// checkRecord refuses a record by all but its body's content, and drops the flags that are the broker's to set.
func (p *Producing) checkRecord(record *message.Record) error {
	if err := cmp.Or(p.checkPropertiesSize(record.Properties), checkMarks(record)); err != nil {
		return err
	}
	if int64(len(record.Body)) > p.opts.MaxMessageSize {
		return illegal("the body has %d bytes, and the limit is %d", len(record.Body), p.opts.MaxMessageSize)
	}
	record.SysFlag &= message.SysCompressed | message.SysCodecMask | message.SysMultiTag
	return nil
}

// withBrokerProperties adds them, and checks the size.
func (p *Producing) withBrokerProperties(properties message.Properties) (message.Properties, error) {
	return properties.Join(p.brokerProperties), p.checkPropertiesSize(properties)
}

func (p *Producing) checkPropertiesSize(properties message.Properties) error {
	if limit := message.MaxPropertiesSize - sparePropertyBytes - len(p.brokerProperties); len(properties) > limit {
		return illegal("the properties have %d bytes, and the limit is %d", len(properties), limit)
	}
	return nil
}

// checkMarks refuses the flags and properties that ask for what this broker cannot do.
func checkMarks(record *message.Record) error {
	sysFlag := record.SysFlag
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
var decoderMemory = map[int32]int64{message.SysCodecLZ4: 16 << 20, message.SysCodecZstd: admission.LargestDecoder}

const leastDecoder = 1 << 20

// expandedSize expands a compressed body, which is the only way to know that it can be.
func (p *Producing) expandedSize(record *message.Record) (size int64, err error) {
	size = int64(len(record.Body))
	if size > 0 && record.SysFlag&message.SysCompressed != 0 {
		memory := max(decoderMemory[record.SysFlag&message.SysCodecMask], leastDecoder)
		_ = p.opts.Memory.decoders.Acquire(context.Background(), memory) // it fails only with its context
		size, err = message.Expand(io.Discard, record.Body, record.SysFlag)
		p.opts.Memory.decoders.Release(memory)
	}
	switch {
	case err != nil:
		return 0, illegal("the body is marked as compressed, but cannot be expanded: %v", err)
	case size == 0:
		return 0, illegal("the body is empty")
	}
	return size, nil
}

func (p *Producing) checkBody(record *message.Record) error {
	_, err := p.expandedSize(record)
	return err
}

// checkBatchBodies lets a batch cost no more work than a single message may.
func (p *Producing) checkBatchBodies(records []message.Record) error {
	total := int64(0)
	for i := range records {
		size, err := p.expandedSize(&records[i])
		if err != nil {
			return inBatch(i, err)
		}
		total += size
		if total > message.MaxExpandedSize {
			return illegal("the batch expands to more than %d bytes", message.MaxExpandedSize)
		}
	}
	return nil
}

// inBatch says which message of a batch a refusal is about.
func inBatch(index int, refusal error) error {
	return illegal("message %d of the batch: %v", index+1, refusal)
}
