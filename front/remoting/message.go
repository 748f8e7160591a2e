package remotingfront

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	region = "DefaultRegion"
	// propertyRoom is kept free in a message's properties for those that a retry
	// or a dead letter adds, so that what was accepted can always be sent back.
	propertyRoom = 512
)

// sendNames is the header's field names, which the newer codes shorten.
type sendNames struct {
	group, topic, template, templateQueues, queue, sysFlag, bornTime, flag, properties, reconsumed, maxReconsume, batch string
}

var (
	longNames = sendNames{
		"producerGroup", "topic", "defaultTopic", "defaultTopicQueueNums", "queueId", "sysFlag",
		"bornTimestamp", "flag", "properties", "reconsumeTimes", "maxReconsumeTimes", "batch",
	}
	shortNames = sendNames{"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "l", "m"}
)

func sendNamesOf(code remoting.Code) *sendNames {
	if code == remoting.SendMessage || code == remoting.SendReplyMessage {
		return &longNames
	}
	return &shortNames
}

func illegal(format string, args ...any) error {
	return message.Errorf(message.Illegal, format, args...)
}

// parseRecord reads a send request as one record, whose body may be a batch.
func (s *session) parseRecord(request *remoting.Command, names *sendNames) (message.Record, error) {
	header := request.Reader()
	sysFlag := header.Int32(names.sysFlag)
	record := message.Record{
		Topic:          header.Text(names.topic),
		QueueID:        header.Int32(names.queue),
		SysFlag:        sysFlag & (message.SysCompressed | message.SysCodecMask | message.SysMultiTag),
		BornTime:       header.Int64(names.bornTime),
		Flag:           header.Int32(names.flag),
		ReconsumeTimes: header.Int32Or(names.reconsumed, 0),
		Properties:     message.Properties(request.Fields.Get(names.properties)),
		BornHost:       s.caller.Addr(),
		Body:           request.Body,
	}
	if err := cmp.Or(header.Err, s.checkPropertiesSize(record.Properties), checkHeader(&record, sysFlag)); err != nil {
		return record, err
	}
	if int64(len(record.Body)) > s.opts.MaxMessageSize {
		return record, illegal("the body has %d bytes, and the limit is %d", len(record.Body), s.opts.MaxMessageSize)
	}
	if request.Code == remoting.SendReplyMessage || request.Code == remoting.SendReplyMessageV2 {
		err := s.room.checkReplyBody(request, &record)
		return record, err
	}
	record.Properties = s.noteRequester(record.Properties)
	return record, nil
}

// finishProperties adds the broker's own, and checks the size.
func (s *session) finishProperties(p message.Properties) (message.Properties, error) {
	return p.Join(s.stamp), s.checkPropertiesSize(p)
}

func (s *session) checkPropertiesSize(p message.Properties) error {
	if limit := message.MaxPropertiesSize - propertyRoom - len(s.stamp); len(p) > limit {
		return illegal("the properties have %d bytes, and the limit is %d", len(p), limit)
	}
	return nil
}

// storePlan is what a message's properties ask for, beyond being enqueued.
type storePlan struct {
	half bool
	// due, if not zero, is when to enqueue it, in epoch ms.
	due int64
	// recallable marks a timer, as opposed to a delay level.
	recallable bool
}

// maxDelay, in ms, is a leap year.
const maxDelay = 366 * 24 * 3600 * 1000

func (l *leader) planOf(properties message.Properties) (plan storePlan, err error) {
	var level, seconds, ms, at string
	for name, value := range properties.All() {
		switch name {
		case message.PropertyTransaction:
			plan.half = strings.EqualFold(value, "true")
		case message.PropertyDelayLevel:
			level = value
		case message.PropertyTimerDelaySec:
			seconds = value
		case message.PropertyTimerDelayMs:
			ms = value
		case message.PropertyTimerDeliverMs:
			at = value
		}
	}
	if level == "" && seconds == "" && ms == "" && at == "" {
		return plan, nil
	}
	number := func(name, text string) int64 {
		n, parseErr := strconv.ParseInt(text, 10, 50) // small enough for the sums below
		if parseErr != nil {
			err = illegal("property %s is not a whole number in range: %.40q", name, text)
		}
		return n
	}
	if level != "" {
		if n := number(message.PropertyDelayLevel, level); n > 0 || err != nil {
			plan.due = l.dueAtLevel(n)
			return plan, err
		}
	}
	now, due := l.now(), int64(0)
	switch {
	case seconds != "":
		due = after(now, 1000*number(message.PropertyTimerDelaySec, seconds))
	case ms != "":
		due = after(now, number(message.PropertyTimerDelayMs, ms))
	case at != "":
		due = number(message.PropertyTimerDeliverMs, at)
	}
	if err == nil && due-now > maxDelay+1 {
		err = illegal("the delivery time is more than 366 days ahead")
	}
	if due > now {
		plan.due, plan.recallable = due, true
	}
	return plan, err
}

// after adds a millisecond, since now was rounded down and nothing may be early.
func after(now, delay int64) int64 {
	if delay <= 0 {
		return now
	}
	return now + delay + 1
}

func (l *leader) dueAtLevel(level int64) int64 {
	levels := l.opts.DelayLevels
	return after(l.now(), levels[min(max(level, 1), int64(len(levels)))-1].Milliseconds())
}
