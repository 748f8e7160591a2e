package remotingfront

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// A consumer may hold a position from an earlier life of its queue (see fsm.Life), and
// RocketMQ's protocol cannot say so. The number is no guide either, since the new life
// may have grown past it. So wherever a group may have read an earlier life, a position
// counts only if it skips nothing new, or if its consumer is known to have got it in
// this life. The log remembers those consumers. The others' pulls are sent back, and
// their commits refused. The SDK needs none of this guesswork: it names the life.

// standing is what is known of a connection's position in a queue.
type standing uint8

const (
	unchecked standing = iota
	// presumed: some consumer of the group has followed the queue, and the
	// connection's next heartbeat will show whether it was this one.
	presumed
	current
)

// position is a connection's place in one life of a queue. session.mu guards all but next.
type position struct {
	life     fsm.Life
	lifeName string
	standing standing
	// next is the offset that the connection was last told to pull from.
	next atomic.Int64
	// outdated is where it stood in the life before, and movedFrom the offset that was last turned down.
	outdated, movedFrom int64
	// arrival is the safe range when the standing became presumed, before its commits could widen it.
	arrival safeRange
	// logged says that the log has the connection as the reader loggedAs.
	logged   bool
	loggedAs string
}

// safeRange is the positions that skip no message of a queue's present life.
type safeRange struct {
	// last is the highest of them, and resume the one to go on from.
	last, resume int64
}

type topicQueue struct {
	topic string
	queue int32
}

// lookups is what a connection has asked about one life of a queue, as consumers do
// that start afresh.
type lookups struct {
	life        fsm.Life
	end, byTime int64
	// sought: it has asked for the first offset, as a lite pull consumer's seek does.
	sought bool
}

// claim is a pull's or a commit's word for where a consumer stands.
type claim struct {
	groupQueue
	offset int64
	// life is remoting.LifeField, which only the SDK sends.
	life string
	// kept says that the client keeps the position by itself, so the application did not choose it.
	kept bool
	lite bool
}

func claimOf(request *remoting.Command, at groupQueue, offset int64) claim {
	return claim{groupQueue: at, offset: offset, life: request.Fields.Get(remoting.LifeField)}
}

func (c *claim) named() bool { return c.life != "" }

// evidence is what the state says about a claim.
type evidence struct {
	life fsm.Life
	end  int64
	// doubtful: the group may have read an earlier life. earlier: it has.
	doubtful, earlier bool
	// grouped: the group exists, so the name is not just that of a tool.
	grouped bool

	// The rest is filled in only if the claim needs it.
	safe               safeRange
	broadcasting, push bool
	// followed: some consumer has a position of this life. known: this one has.
	followed, known bool
	// saved is the old position that a known consumer may still have on its disk.
	saved int64
}

func evidenceOn(state *fsm.State, c *claim, clientID string, pos *position) (e evidence, exists bool) {
	q := state.Queue(c.topic, c.queue)
	if q == nil {
		return e, false
	}
	g := groupOrEmpty(state, c.group)
	renewal := g.Renewals[c.topic]
	e.life, e.end = state.LifeOf(q), q.Max
	e.grouped = state.Groups[c.group] != nil
	e.earlier = renewal != nil && renewal.Earlier
	e.doubtful = (e.earlier || state.Restoration.Index != 0) && !isSystemGroup(c.group)
	settled := pos != nil && pos.life == e.life && pos.standing == current && (!e.doubtful || pos.logged && pos.loggedAs == clientID)
	if settled && (!c.named() || c.life == pos.lifeName) {
		return e, true
	}

	member := g.Members[clientID] // before its heartbeat, a consumer is taken to be like the others
	if ids := g.Roster().IDs; member == nil && len(ids) > 0 {
		member = g.Members[ids[0]]
	}
	if member != nil {
		e.broadcasting = member.Consumer.MessageModel == remoting.Broadcasting
		e.push = member.Consumer.ConsumeType == remoting.ConsumePassively
	}
	start := state.StartOfLife(renewal, c.queue, q)
	e.safe = safeRange{last: start, resume: start}
	if stored, ok := g.Offsets[c.topic][c.queue]; ok && !e.broadcasting {
		e.safe = safeRange{last: max(start, stored), resume: max(q.Min, stored)}
	}
	if settled || !e.doubtful {
		return e, true
	}
	e.followed = renewal.Followed(c.queue)
	e.saved, e.known = renewal.Reader(clientID, c.queue)
	if !e.known && !e.broadcasting { // a queue has one owner, who had no name then
		_, e.known = renewal.Reader("", c.queue)
	}
	return e, true
}

// weigh returns the connection's position in the queue's present life, or nil if there
// is no such queue. The caller holds s.mu.
func (s *session) weigh(c *claim) (pos *position, e evidence) {
	pos = s.positions[c.groupQueue]
	exists := false
	s.replica.View(func(state *fsm.State) { e, exists = evidenceOn(state, c, s.clientIDs[c.group], pos) })
	if !exists {
		return nil, e
	}
	if pos == nil || pos.life != e.life {
		fresh := &position{life: e.life, lifeName: fmt.Sprintf("%d.%d", e.life.RestoredAt, e.life.Index)}
		if pos != nil && c.group != message.ToolsGroup {
			fresh.outdated = pos.next.Load()
		}
		pos = fresh
		remember(s, &s.positions, c.groupQueue.clone(), pos)
	}
	return pos, e
}

func (at groupQueue) clone() groupQueue {
	return groupQueue{strings.Clone(at.group), strings.Clone(at.topic), at.queue}
}

// lookupsIn returns what the connection has asked about a life. The caller holds s.mu.
func (s *session) lookupsIn(at topicQueue, life fsm.Life) lookups {
	if asked := s.lookups[at]; asked.life == life {
		return asked
	}
	return lookups{life: life}
}

// noteLookup remembers an offset that the client is being given.
func (s *session) noteLookup(topic string, queue int32, note func(*lookups)) {
	var life fsm.Life
	s.replica.View(func(state *fsm.State) {
		if q := state.Queue(topic, queue); q != nil {
			life = state.LifeOf(q)
		}
	})
	if life == (fsm.Life{}) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := topicQueue{strings.Clone(topic), queue}
	asked := s.lookupsIn(at, life)
	note(&asked)
	remember(s, &s.lookups, at, asked)
}

// standingOf judges a pull. unchecked means that its position is from an earlier life.
func standingOf(c *claim, pos *position, e *evidence, asked lookups, anonymous bool) standing {
	switch {
	case c.named():
		return currentIf(c.life == pos.lifeName || c.life == remoting.NewPosition || c.offset <= e.safe.last)
	case pos.standing == current, c.offset <= e.safe.last:
		return current
	case c.lite && asked.sought && c.offset != pos.outdated:
		return current
	case c.offset == pos.outdated:
		return unchecked
	case !e.doubtful:
		return current
	case c.offset > e.end:
		return unchecked
	case (c.lite || e.broadcasting || !e.earlier) && (c.offset == asked.end || c.offset == asked.byTime):
		return current
	case !c.kept && !e.push && (e.followed || !e.earlier): // the application's own choice
		return current
	case anonymous && e.followed:
		return presumed
	}
	return currentIf(e.known && c.offset != e.saved)
}

func currentIf(condition bool) standing {
	if condition {
		return current
	}
	return unchecked
}

// checkPosition returns the reply that sends a pull back if its position is from an
// earlier life of the queue, and otherwise nil.
func (s *session) checkPosition(p *pullRequest) (*remoting.Command, error) {
	c := &p.claim
	s.mu.Lock()
	pos, e := s.weigh(c)
	if pos == nil {
		s.mu.Unlock()
		return nil, noTopic(c.topic)
	}
	if p.query.Life != e.life { // what a held pull has skipped was of the life before
		p.query.Life, p.query.Offset = e.life, c.offset
	}
	p.position = pos
	clientID, asked := s.clientIDs[c.group], lookups{}
	if pos.standing != current {
		asked = s.lookupsIn(topicQueue{c.topic, c.queue}, e.life)
	}
	if pos.standing == presumed {
		e.safe = pos.arrival
	}
	pos.standing, pos.arrival = standingOf(c, pos, &e, asked, clientID == ""), e.safe
	if pos.standing == unchecked {
		pos.movedFrom = c.offset
		s.mu.Unlock()
		return s.sendBackTo(p, &e)
	}
	pos.next.Store(c.offset)
	news := pos.standing == current && e.doubtful && (c.kept || e.grouped) && (!pos.logged || pos.loggedAs != clientID)
	follow := fsm.Follow{Group: c.group, Topic: c.topic, Queue: c.queue, Life: e.life.Index, ClientID: clientID, Broadcasting: e.broadcasting}
	if news {
		pos.logged, pos.loggedAs = true, clientID
		if e.broadcasting {
			follow.MovedFrom = max(pos.movedFrom, e.saved)
		}
	}
	s.mu.Unlock()
	if news {
		s.logFollower(follow)
	}
	if c.named() {
		c.life = pos.lifeName // in case the queue's life ends while the pull is held
	}
	return nil, nil
}

// logFollower does not wait: if the entry is lost, the consumer only gets some messages twice.
func (s *session) logFollower(follow fsm.Follow) {
	logged := false
	s.replica.View(func(state *fsm.State) {
		movedFrom, found := groupOrEmpty(state, follow.Group).Renewals[follow.Topic].Reader(follow.ClientID, follow.Queue)
		logged = found && movedFrom == follow.MovedFrom
	})
	growth := func(*fsm.Group) int { return sizeOfReader(follow.ClientID, 1) }
	if !logged && s.roomInGroup(follow.Group, growth) == nil {
		s.lead.Go(fsm.Encode(follow), func([]fsm.Result, error) {})
	}
}

func (s *session) sendBackTo(p *pullRequest, e *evidence) (*remoting.Command, error) {
	if err := s.lead.Barrier(); err != nil { // a deposed leader lags, and would rewind the group
		return nil, err
	}
	c, bounds := &p.claim, s.bounds(p.query.Topic, p.query.Queue)
	s.room.complaints.Do(func() {
		s.logger.Info("sent a consumer back: its position is from before the queue was restored or made anew",
			"group", c.group, "topic", c.topic, "queue", c.queue, "from", c.offset, "to", e.safe.resume)
	})
	// On "offset moved", a broadcasting Java 4 consumer would read the old position from its file again.
	code := remoting.PullOffsetMoved
	if e.broadcasting && !c.named() {
		code = remoting.PullRetryImmediately
	}
	return p.reply(code, &fsm.Page{Next: e.safe.resume, Min: bounds.Min, Max: bounds.Max}), nil
}

// checkCommit refuses an offset that the queue does not have, or that is from an earlier life of it.
func (s *session) checkCommit(c *claim) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	pos, e := s.weigh(c)
	switch {
	case pos == nil:
		return refusal(fsm.Result{Outcome: fsm.NoQueue}, c.topic, c.queue)
	case c.offset > e.end:
		return message.Errorf(message.Invalid, "queue %d of topic %s ends at offset %d, so %d was not stored", c.queue, c.topic, e.end, c.offset)
	case s.mayCommit(c, pos, &e):
		return nil
	}
	pos.outdated = cmp.Or(pos.outdated, c.offset) // whatever kind of consumer it is, it stands there
	return message.Errorf(message.Invalid,
		"offset %d was not stored, as it may be from before queue %d of topic %s was restored or made anew: to move a group, reset it",
		c.offset, c.queue, c.topic)
}

// mayCommit's caller holds s.mu.
func (s *session) mayCommit(c *claim, pos *position, e *evidence) bool {
	if pos.standing == presumed {
		e.safe = pos.arrival
	}
	anonymous, asked := s.clientIDs[c.group] == "", s.lookupsIn(topicQueue{c.topic, c.queue}, e.life)
	switch {
	case c.named():
		return standingOf(c, pos, e, asked, anonymous) == current
	case pos.standing == current:
		// A lite pull consumer that was sent back commits its old position until it has new messages.
		return c.offset > pos.movedFrom || c.offset <= pos.next.Load()
	case c.offset <= e.safe.last:
		return true
	case c.offset == pos.outdated || c.offset == pos.movedFrom:
		return false
	case !e.doubtful:
		return true
	case anonymous && (c.offset == asked.byTime || c.offset == asked.end && !e.earlier): // a tool moves the group
		return true
	case anonymous && e.followed:
		pos.standing, pos.arrival = presumed, e.safe
		return true
	}
	return e.known
}

// noteFreshStart is for a consumer that is told that its group has no offset. It will choose
// one, and may pull through another connection than the one on which it asks.
func (s *session) noteFreshStart(at groupQueue) {
	follow := fsm.Follow{Group: at.group, Topic: at.topic, Queue: at.queue}
	s.replica.View(func(state *fsm.State) {
		q, g := state.Queue(at.topic, at.queue), groupOrEmpty(state, at.group)
		if q != nil && state.Restoration.Index != 0 && len(g.Members) > 0 {
			follow.Life = state.LifeOf(q).Index
		}
	})
	if follow.Life != 0 {
		s.logFollower(follow)
	}
}

// rewindOffsets runs before a leadership takes any message, while the offsets still lie beyond the end.
func (l *leader) rewindOffsets() {
	needed := false
	l.replica.View(func(s *fsm.State) { needed = s.HasOffsetBeyondEnd() })
	if needed {
		l.logger.Warn("some groups have offsets beyond the ends of their queues, and will read those queues from the start")
		l.lead.Go(fsm.Encode(fsm.RewindOffsets{}), func([]fsm.Result, error) {}) // the next leader tries again
	}
}
