package consuming

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// A reset is stored in the log at once. While the group has members it also stays
// pending, queue by queue: commits are ignored and pulls are sent to the new offset,
// until a connection that has been told of it pulls from there.

// resetReminder is how long members have to follow a reset before they also get a notice. That
// reaches those that are too far behind to pull, but makes official clients pause for 10 s.
const resetReminder = 2 * time.Second

// Unset is the value of a ResetRequest's Queue, Time or Offset that is not given.
const Unset = -1

// ResetRequest says where a group should go in one of a topic's queues, or in all. With neither
// an offset nor a time, in epoch ms, that is their ends.
type ResetRequest struct {
	Group, Topic string
	Queue        int32
	Time, Offset int64
	// OnlyBack leaves the group where it is in the queues in which it would skip messages.
	OnlyBack bool
}

// Move is a reset's change of one queue's offset. From is Unset if the members keep their own offsets.
type Move struct {
	Queue    int32
	From, To int64
}

// ResetListener is a groups.Client that can be told of a reset.
type ResetListener interface {
	// NotifyReset must not block.
	NotifyReset(member fsm.Client, group, topic string, moves []Move)
}

// PlanReset returns the moves that a request amounts to. It changes nothing.
func (c *Consuming) PlanReset(who access.Principal, request ResetRequest) ([]Move, error) {
	if err := cmp.Or(who.MaySeeGroup(request.Group, request.Topic), c.opts.Groups.Check(request.Group)); err != nil {
		return nil, err
	}
	if _, exists := c.replica.Topic(request.Topic); !exists {
		return nil, topics.NotFound(request.Topic)
	}
	var moves []Move
	lowest, highest := int64(math.MaxInt64), int64(0)
	for queue := range c.replica.QueuesInUse(request.Topic) {
		if request.Queue >= 0 && queue != request.Queue {
			continue
		}
		extent := c.replica.Extent(request.Topic, queue)
		move, err := c.planMove(&request, queue, extent)
		if err != nil {
			return nil, err
		}
		moves, lowest, highest = append(moves, move), min(lowest, extent.Min), max(highest, extent.Max)
	}
	switch {
	case len(moves) == 0:
		return nil, message.Errorf(message.Invalid, "topic %s has no such queue to read", request.Topic)
	case request.Offset < Unset || request.Time < Unset:
		return nil, message.Errorf(message.Invalid, "the offset or the time is negative")
	case request.Offset != Unset:
		return moves, message.CheckOffset(request.Offset, lowest, highest)
	}
	return moves, nil
}

func (c *Consuming) planMove(request *ResetRequest, queue int32, extent fsm.Extent) (move Move, err error) {
	move = Move{Queue: queue, From: extent.Min, To: extent.Max}
	h := c.replica.History(fsm.GroupQueue{Group: request.Group, Topic: request.Topic, Queue: queue}, "")
	newTopic, _ := c.replica.NewToGroup(request.Group, request.Topic)
	// A stopped group that has read the topic and has stored no offset is taken to broadcast.
	if h.Broadcasting || !h.HasMembers && !h.HasOffsets && !newTopic && !h.UsedEarlier {
		move.From = Unset
	} else if h.Stored {
		move.From = h.Offset
	}
	if request.OnlyBack && move.From == Unset {
		return move, message.Errorf(message.Invalid, "the members of group %s keep their own offsets, so a reset must be forced", request.Group)
	}
	switch {
	case request.Offset >= 0:
		move.To = min(max(request.Offset, extent.Min), extent.Max)
	case request.Time >= 0:
		move.To, err = c.replica.Records().OffsetByTime(request.Topic, queue, request.Time)
	}
	if request.OnlyBack {
		move.To = min(move.To, move.From)
	}
	return move, err
}

// Reset moves a group in a topic, whatever its members hold in memory.
func (r *Reader) Reset(who access.Principal, group, topic string, moves []Move) error {
	c := r.consuming
	if err := cmp.Or(who.MayConsume(group, topic), c.opts.Groups.Check(group)); err != nil {
		return err
	}
	queues := c.replica.QueuesInUse(topic)
	if queues == 0 {
		return topics.NotFound(topic)
	}
	change := fsm.ResetOffsets{Group: group, Topic: topic, Offsets: map[int32]int64{}}
	for _, m := range moves {
		if m.Queue < 0 || m.Queue >= queues || m.To < 0 || m.To > c.replica.Extent(topic, m.Queue).Max {
			return message.Errorf(message.Invalid, "queue %d of topic %s has no offset %d", m.Queue, topic, m.To)
		}
		change.Offsets[m.Queue] = m.To
	}
	if err := c.storeReset(who, change); err != nil {
		return err
	}
	c.opts.Logger.Info("reset a group's offsets", "group", group, "topic", topic, "queues", len(moves), "by", r.conn.Addr().String())
	c.announceReset(group, topic, moves, true)
	moves = slices.Clone(moves)
	time.AfterFunc(resetReminder, func() { c.remindOfReset(group, topic, moves) })
	return nil
}

// storeReset stores nothing for a group whose members all broadcast: none would read it or keep it current.
func (c *Consuming) storeReset(who access.Principal, change fsm.ResetOffsets) error {
	members := c.replica.MembersOf(change.Group)
	shares := func(m fsm.Member) bool { return m.Consumer.MessageModel != fsm.Broadcasting }
	if len(members) > 0 && !slices.ContainsFunc(members, shares) {
		return c.lead.Barrier()
	}
	if err := c.opts.Groups.ReserveOffsets(who, change.Group, change.Topic, slices.Collect(maps.Keys(change.Offsets))...); err != nil {
		return err
	}
	return c.lead.Change(change)
}

// remindOfReset announces the moves that no member has followed yet.
func (c *Consuming) remindOfReset(group, topic string, moves []Move) {
	if c.lead.Context().Err() != nil {
		return
	}
	moves = slices.DeleteFunc(moves, func(m Move) bool {
		now := c.replica.GroupOffset(fsm.GroupQueue{Group: group, Topic: topic, Queue: m.Queue})
		return now.Reset == 0 || now.Offset != m.To
	})
	c.announceReset(group, topic, moves, false)
}

// announceReset tells the members that broadcast, or the others. One that has gone reads the stored offsets when it returns.
func (c *Consuming) announceReset(group, topic string, moves []Move, broadcasting bool) {
	if len(moves) == 0 {
		return
	}
	for _, member := range c.replica.MembersOf(group) {
		conn, err := c.opts.Groups.ConsumerConn(group, member.Client.ClientID)
		if err != nil || (member.Consumer.MessageModel == fsm.Broadcasting) != broadcasting {
			continue
		}
		if listener, listens := conn.Client.(ResetListener); listens {
			listener.NotifyReset(member.Client, group, topic, moves)
		}
	}
}

// tellOfReset notes that the client is being given a reset's offset, and reports whether it had been before.
func (r *Reader) tellOfReset(at fsm.GroupQueue, index uint64) (toldBefore bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	toldBefore = r.told[at] == index
	remember(r.conn.Notes, &r.told, cloned(at), index)
	return toldBefore
}

// followReset sends a pull to a pending reset's offset, or ends the reset once the pull has come from there.
func (r *Reader) followReset(p *Pull) (replied bool, err error) {
	c := r.consuming
	toldBefore := r.tellOfReset(p.GroupQueue, p.reset.Reset)
	if toldBefore && p.query.Offset == p.reset.Offset {
		return false, raftlog.Repeatable(c.lead.Change(fsm.FinishReset{Group: p.Group, Topic: p.Topic, Queue: p.Queue, Index: p.reset.Reset}))
	}
	extent := c.replica.Extent(p.Topic, p.Queue)
	p.receiver.Pulled(PullResult{Status: OffsetMoved, Next: p.reset.Offset, Min: extent.Min, Max: extent.Max})
	return true, nil
}
