package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) queryByKey(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeKeyQuery(request)
	if err != nil {
		return nil, rightsFirst(who.MayRead(h.Topic), err)
	}
	records, err := s.subjects.Consuming.ByKey(who, consuming.KeyQuery{
		Topic: h.Topic, Key: h.Key, Begin: h.Begin, End: h.End, MaxCount: h.MaxCount,
		Host: s.caller.Host(), ForJava: request.Language == remoting.LanguageJava,
	})
	last := s.front.replica.Log().Last()
	reply := remoting.OK(remoting.Number("indexLastUpdateTimestamp", s.front.group.Now().UnixMilli()), remoting.Number("indexLastUpdatePhyoffset", last.End())).WithBody(records)
	if records == nil {
		reply.Code, reply.Remark = remoting.QueryNotFound, "no message has this key"
	}
	return reply, err
}

func (s *session) viewByPosition(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeView(request)
	if err != nil {
		return nil, err
	}
	record, err := s.subjects.Consuming.ByPosition(who, h.Position)
	if err != nil {
		return nil, err
	}
	record.StoreHost = s.caller.Host()
	return remoting.OK().WithBody(record.Append(nil)), nil
}
