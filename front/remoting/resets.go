package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) planReset(who access.Principal, request *remoting.Command) (h remoting.ResetHeader, moves []consuming.Move, err error) {
	h, err = remoting.DecodeReset(request)
	if err != nil {
		return h, nil, rightsFirst(who.MaySeeGroup(h.Group, h.Topic), err)
	}
	h.OnlyBack = h.OnlyBack && h.Queue < 0 // tools leave isForce false when they name a queue, and still mean it
	moves, err = s.subjects.Consuming.PlanReset(who, consuming.ResetRequest(h))
	return h, moves, err
}

func (s *session) previewReset(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, moves, err := s.planReset(who, request)
	return remoting.JSONReply(s.wireMoves(h.Topic, moves)), err
}

func (s *session) resetByTime(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, moves, err := s.planReset(who, request)
	if err != nil {
		return nil, err
	}
	return remoting.OK().WithBody(offsetTable(s.wireMoves(h.Topic, moves))), s.reader.Reset(who, h.Group, h.Topic, moves)
}

func (s *session) applyReset(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h := remoting.DecodeApplyReset(request)
	var body []remoting.Move
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return nil, rightsFirst(who.MayConsume(h.Group, h.Topic), err)
	}
	moves := make([]consuming.Move, len(body))
	for i, m := range body {
		if m.Topic != h.Topic || m.BrokerName != s.front.opts.BrokerName {
			return nil, message.Errorf(message.Invalid, "a move's queue is not one of topic %.140q on broker %s", h.Topic, s.front.opts.BrokerName)
		}
		moves[i] = consuming.Move{Queue: m.QueueID, From: m.From, To: m.To}
	}
	return nil, s.reader.Reset(who, h.Group, h.Topic, moves)
}

// NotifyReset implements consuming.ResetListener.
func (s *session) NotifyReset(member fsm.Client, group, topic string, moves []consuming.Move) {
	notice := remoting.NewCommand(remoting.ResetClientOffsets, remoting.Text("topic", topic), remoting.Text("group", group),
		remoting.Number("timestamp", s.front.group.Now().UnixMilli()), remoting.Text("isForce", "true"))
	encode := offsetTable
	if member.Language == remoting.LanguageCPP.String() {
		encode = remoting.MarshalOffsetList
	}
	_ = s.caller.Notify(notice.WithBody(encode(s.wireMoves(topic, moves))))
}

var _ consuming.ResetListener = (*session)(nil)

func (s *session) wireMoves(topic string, moves []consuming.Move) []remoting.Move {
	wire := make([]remoting.Move, len(moves))
	for i, m := range moves {
		wire[i] = remoting.Move{BrokerName: s.front.opts.BrokerName, Topic: topic, QueueID: m.Queue, From: m.From, To: m.To}
	}
	return wire
}

func offsetTable(moves []remoting.Move) []byte {
	table := remoting.QueueTable[int64]{}
	for _, m := range moves {
		table[m.Queue] = m.To
	}
	return remoting.MarshalOffsetTable(table)
}
