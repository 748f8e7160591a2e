package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) queryByKey(request *remoting.Command) (*remoting.Command, error) {
	who, refused := s.principal(request)
	h, err := remoting.DecodeKeyQuery(request)
	if err := cmp.Or(refused, err); err != nil {
		return nil, err
	}
	records, err := s.subjects.Consuming.ByKey(who, consuming.KeyQuery{
		Topic: h.Topic, Key: h.Key, Begin: h.Begin, End: h.End, MaxCount: h.MaxCount,
		Host: s.caller.Host(), ForJava: request.Language == remoting.LanguageJava,
	})
	last := s.replica.Log().Last()
	reply := remoting.OK(remoting.Number("indexLastUpdateTimestamp", s.now()), remoting.Number("indexLastUpdatePhyoffset", last.End())).WithBody(records)
	if records == nil {
		reply.Code, reply.Remark = remoting.QueryNotFound, "no message has this key"
	}
	return reply, err
}

func (s *session) viewByPosition(request *remoting.Command) (*remoting.Command, error) {
	who, refused := s.principal(request)
	h, err := remoting.DecodeView(request)
	if err := cmp.Or(refused, err); err != nil {
		return nil, err
	}
	record, err := s.subjects.Consuming.ByPosition(who, h.Position)
	if err != nil {
		return nil, err
	}
	record.StoreHost = s.caller.Host()
	return remoting.OK().WithBody(record.Append(nil)), nil
}
