package remotingfront

import (
	"cmp"
	"errors"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const maxQueryCount = 1024

func (s *session) queryByKey(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	topic, key, begin, end := header.Text("topic"), header.Text("key"), header.Int64("beginTimestamp"), header.Int64("endTimestamp")
	left := min(header.Int32("maxNum"), maxQueryCount)
	if header.Err != nil {
		return nil, header.Err
	}
	records := s.replica.Records()
	var body []byte
	var refused error
	err := records.ByKey(topic, key, begin, end, func(record *message.Record) bool {
		if refused = s.mayHave(request.Token, record); refused != nil {
			return false
		}
		record.StoreHost = s.caller.Host()
		if request.Language == remoting.LanguageJava {
			record.MendForJava()
		}
		if body != nil && len(body)+record.Size() > message.LargestBodySize {
			return false
		}
		body, left = record.Append(body), left-1
		return left > 0 && len(body) < maxPullBytes
	})
	last := s.replica.Log().Last()
	reply := remoting.OK(remoting.Number("indexLastUpdateTimestamp", s.now()), remoting.Number("indexLastUpdatePhyoffset", last.End())).WithBody(body)
	if body == nil {
		reply.Code, reply.Remark = remoting.QueryNotFound, "no message has this key"
	}
	return reply, cmp.Or(refused, err)
}

func (s *session) viewByPosition(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	position := header.Int64("offset")
	record, err := s.replica.Records().ByPosition(position)
	if err := cmp.Or(header.Err, notFound(err, position)); err != nil {
		return nil, err
	}
	if err := s.mayHave(request.Token, &record); err != nil {
		return nil, err
	}
	record.StoreHost = s.caller.Host()
	return remoting.OK().WithBody(record.Append(nil)), nil
}

func notFound(err error, position int64) error {
	if errors.Is(err, store.ErrNotFound) {
		return message.NoMessage.Errorf(message.Failed, "message not found at commit log offset %d", position)
	}
	return err
}
