package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/timers"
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

type storePlan = timers.Plan
