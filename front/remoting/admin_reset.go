package remotingfront

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// A reset is stored in the log at once. While the group has members it also stays
// pending, queue by queue: commits are ignored and pulls are sent to the new offset,
// until a connection that has been told of it pulls from there. So neither a late
// commit, a lost reply nor a change of leader can undo it.

// resetReminder is how long members have to follow a reset before they are also
// sent request 220. That reaches those that are too far behind to pull, but makes
// official clients pause for 10 s.
const resetReminder = 2 * time.Second

type groupQueue struct {
	group, topic string
	queue        int32
}

// pendingReset is the offset that a queue's consumer has yet to move to. The zero value is none.
type pendingReset struct {
	index  uint64
	offset int64
}

func resetIn(s *fsm.State, at groupQueue) (r pendingReset) {
	if g := s.Groups[at.group]; g != nil && len(g.Resets) > 0 {
		r = pendingReset{g.Resets[at.topic][at.queue], g.Offsets[at.topic][at.queue]}
	}
	return r
}

// tell notes that the client is being given a reset's offset, and reports whether it had been before.
func (s *session) tell(at groupQueue, r pendingReset) (before bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before = s.told[at] == r.index
	remember(s, &s.told, at.clone(), r.index)
	return before
}

// steer returns the reply that sends a pull to a reset's offset, or nil once it has come from there.
func (s *session) steer(p *pullRequest) (*remoting.Command, error) {
	at, bounds := p.place(), s.bounds(p.query.Topic, p.query.Queue)
	if !s.tell(at, p.reset) || p.query.Offset != p.reset.offset {
		return pullReply(remoting.PullOffsetMoved, &fsm.Page{Next: p.reset.offset, Min: bounds.Min, Max: bounds.Max}), nil
	}
	return nil, raftlog.Repeatable(s.lead.Change(fsm.FinishReset{Group: at.group, Topic: at.topic, Queue: at.queue, Index: p.reset.index}))
}

// planReset reads the fields of request 222.
func (s *session) planReset(request *remoting.Command) ([]remoting.Move, error) {
	header := request.Reader()
	group, topic := header.Text("group"), header.Text("topic")
	ms, only, offset := header.Int64Or("timestamp", -1), header.Int32Or("queueId", -1), header.Int64Or("offset", -1)
	if err := cmp.Or(header.Err, s.checkGroup(group)); err != nil {
		return nil, err
	}
	if _, exists := s.topic(topic); !exists {
		return nil, noTopic(topic)
	}
	places := slices.DeleteFunc(s.places(group, topic), func(p remoting.GroupQueue) bool { return only >= 0 && p.QueueID != only })
	if len(places) == 0 {
		return nil, message.Errorf(message.Invalid, "topic %s has no such queue to read", topic)
	}
	if offset < -1 || ms < -1 {
		return nil, message.Errorf(message.Invalid, "the offset or the time is negative")
	}
	if offset >= 0 {
		span := s.spanOf(places)
		if err := message.CheckOffset(offset, span.Min, span.Max); err != nil {
			return nil, err
		}
	}
	records := s.replica.Records()
	moves := make([]remoting.Move, len(places))
	for i, p := range places {
		to := p.End
		if offset >= 0 {
			to = min(max(offset, s.bounds(topic, p.QueueID).Min), p.End)
		} else if ms != -1 {
			var err error
			if to, err = records.OffsetByTime(topic, p.QueueID, ms); err != nil {
				return nil, err
			}
		}
		// Tools leave isForce false when they name a queue, and still mean it.
		if request.Fields.Get("isForce") == "false" && only < 0 {
			to = min(to, p.Committed)
		}
		moves[i] = remoting.Move{Queue: p.Queue, From: p.Committed, To: to}
	}
	return moves, nil
}

// spanOf returns the lowest and the highest offset of some queues.
func (b *Broker) spanOf(places []remoting.GroupQueue) remoting.QueueRange {
	span := remoting.QueueRange{Min: math.MaxInt64}
	for _, p := range places {
		span.Min, span.Max = min(span.Min, b.bounds(p.Topic, p.QueueID).Min), max(span.Max, p.End)
	}
	return span
}

func (s *session) previewReset(request *remoting.Command) (*remoting.Command, error) {
	moves, err := s.planReset(request)
	return remoting.JSONReply(moves), err
}

func (s *session) resetByTime(request *remoting.Command) (*remoting.Command, error) {
	moves, err := s.planReset(request)
	if err != nil {
		return nil, err
	}
	return remoting.OK().WithBody(offsetTable(moves)), s.reset(request.Fields.Get("group"), request.Fields.Get("topic"), moves)
}

func (s *session) applyReset(request *remoting.Command) (*remoting.Command, error) {
	group, topic := request.Fields.Get("group"), request.Fields.Get("topic")
	var moves []remoting.Move
	if err := cmp.Or(remoting.Unmarshal(request.Body, &moves), s.checkGroup(group)); err != nil {
		return nil, err
	}
	queues := s.queuesInUse(topic)
	if queues == 0 {
		return nil, noTopic(topic)
	}
	for _, m := range moves {
		if m.Queue != s.queueName(topic, m.QueueID) || m.QueueID < 0 || m.QueueID >= queues || m.To < 0 || m.To > s.bounds(topic, m.QueueID).Max {
			return nil, message.Errorf(message.Invalid, "queue %d of topic %s has no offset %d", m.QueueID, topic, m.To)
		}
	}
	return nil, s.reset(group, topic, moves)
}

func offsetTable(moves []remoting.Move) []byte {
	table := remoting.QueueTable[int64]{}
	for _, m := range moves {
		table[m.Queue] = m.To
	}
	return remoting.MarshalOffsetTable(table)
}

func (s *session) reset(group, topic string, moves []remoting.Move) error {
	change := fsm.ResetOffsets{Group: group, Topic: topic, Offsets: map[int32]int64{}}
	for _, m := range moves {
		change.Offsets[m.QueueID] = m.To
	}
	if err := s.roomForOffsets(group, topic, slices.Collect(maps.Keys(change.Offsets))...); err != nil {
		return err
	}
	if err := s.lead.Change(change); err != nil {
		return err
	}
	s.logger.Info("reset a group's offsets", "group", group, "topic", topic, "queues", len(moves), "by", s.caller.Addr().String())
	s.announceReset(group, topic, moves, true)
	l, moves := s.leader, slices.Clone(moves)
	time.AfterFunc(resetReminder, func() {
		if l.lead.Context().Err() != nil {
			return
		}
		l.replica.View(func(state *fsm.State) {
			moves = slices.DeleteFunc(moves, func(m remoting.Move) bool {
				r := resetIn(state, groupQueue{group, topic, m.QueueID})
				return r.index == 0 || r.offset != m.To
			})
		})
		l.announceReset(group, topic, moves, false)
	})
	return nil
}

// announceReset sends request 220 to the members that broadcast, or to the others.
func (l *leader) announceReset(group, topic string, moves []remoting.Move, broadcasting bool) {
	notice := remoting.NewCommand(remoting.ResetClientOffsets, remoting.Text("topic", topic), remoting.Text("group", group),
		remoting.Number("timestamp", l.now()), remoting.Text("isForce", "true"))
	table, list := offsetTable(moves), remoting.MarshalOffsetList(moves)
	var clients []remoting.ClientInfo
	l.replica.View(func(s *fsm.State) { clients = clientsOf(s, group) })
	for _, c := range clients {
		if member, err := l.callerOf(group, c.ClientID); err == nil && len(moves) > 0 && (c.Role == roleBroadcast) == broadcasting {
			notice.Body = table
			if c.Language == remoting.LanguageCPP.String() {
				notice.Body = list
			}
			_ = member.Notify(notice) // one that has gone reads the stored offsets when it returns
		}
	}
}
