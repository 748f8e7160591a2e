package remotingfront

import (
	"cmp"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) commitOffset(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodeCommit(request)
	if err != nil {
		return rightsFirst(who.MayConsume(h.Group, h.Topic), err)
	}
	commit := consuming.Commit{
		Group: h.Group, Topic: h.Topic, Queue: h.Queue,
		Offset: h.Offset, Life: decodeLife(h.Life), Namespace: request.Fields.Get(namespaceField),
	}
	return s.reader.Commit(who, commit, func(err error) { relay.Respond(responder, nil, err) })
}

func (s *session) consumerOffset(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeGroupOffset(request)
	if err != nil {
		return nil, rightsFirst(who.MaySeeGroup(h.Group, h.Topic), err)
	}
	start, err := s.reader.GroupOffset(who, fsm.GroupQueue{Group: h.Group, Topic: h.Topic, Queue: h.Queue}, !h.StoredOnly)
	if err != nil || start.Settled {
		return remoting.OffsetReply(start.Offset), err
	}
	reply := remoting.ErrorReply(message.Errorf(message.NotFound, "the group has no offset in this queue"))
	if start.AllNew {
		reply.Fields = append(reply.Fields, remoting.Number(remoting.StartOffsetField, start.Offset))
	}
	return reply, nil
}

func (s *session) queueBound(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeQueue(request)
	if err != nil {
		return nil, rightsFirst(who.MaySeeTopic(h.Topic), err)
	}
	bound := s.reader.MaxOffset
	if request.Code == remoting.GetMinOffset {
		bound = s.reader.MinOffset
	}
	offset, err := bound(who, h.Topic, h.Queue)
	return remoting.OffsetReply(offset), err
}

func (s *session) offsetByTime(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeOffsetByTime(request)
	if err != nil {
		return nil, rightsFirst(who.MaySeeTopic(h.Topic), err)
	}
	offset, err := s.reader.OffsetByTime(who, h.Topic, h.Queue, h.Time, h.Upper)
	return remoting.OffsetReply(offset), err
}

func (s *session) earliestStoreTime(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeQueue(request)
	if err != nil {
		return nil, rightsFirst(who.MaySeeTopic(h.Topic), err)
	}
	ms, err := s.subjects.Consuming.EarliestStoreTime(who, h.Topic, h.Queue)
	return remoting.OK(remoting.Number("timestamp", cmp.Or(ms, -1))), err
}
