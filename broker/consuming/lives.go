package consuming

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// A consumer may hold an offset from an earlier life of its queue (see fsm.Life), and
// most clients cannot say so. The number is no guide either, since the new life may
// have grown past it. So wherever a group may have read an earlier life, an offset
// counts only if it skips nothing new, or if its consumer is known to have got it in
// this life. The log remembers those consumers. The others' pulls are sent back, and
// their commits refused. The SDK needs none of this guesswork: it names the life.

// standing is what is known of a connection's offset in a queue.
type standing uint8

const (
	unchecked standing = iota
	// presumed: some consumer of the group has followed the queue, and the
	// connection's next heartbeat will show whether it was this one.
	presumed
	current
)

// cursor is where a connection stands in one life of a queue. Reader.mu guards all but next.
type cursor struct {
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

// safeRange is the offsets that skip no message of a queue's present life.
type safeRange struct {
	// last is the highest of them, and resume the one to go on from.
	last, resume int64
}

// lookups is what a connection has asked about one life of a queue, as consumers do that start afresh.
type lookups struct {
	life        fsm.Life
	end, byTime int64
	// sought: it has asked for the first offset, as a seek does.
	sought bool
}

// claim is a pull's or a commit's word for where a consumer stands.
type claim struct {
	fsm.GroupQueue
	offset int64
	life   string
	// clientID is empty before the connection's first heartbeat in the group.
	clientID string
	// kept says that the client keeps the offset by itself, so the application did not choose it.
	kept  bool
	seeks bool
}

func (c *claim) namesLife() bool { return c.life != "" }

// evidence is what the state says about a claim.
type evidence struct {
	fsm.Lives
	// doubtful: the group may have read an earlier life.
	doubtful bool

	// The rest is filled in only if the claim needs it.
	safe               safeRange
	broadcasting, push bool
	// followed: some consumer has an offset of this life. known: this one has.
	followed, known bool
	// saved is the old offset that a known consumer may still have on its disk.
	saved int64
}

func evidenceFrom(lives fsm.Lives, group string) evidence {
	return evidence{Lives: lives, doubtful: (lives.UsedEarlier || lives.Restored) && !message.IsSystemGroup(group)}
}

// settles reports whether an earlier pull has decided the claim. cur may be nil.
func (cur *cursor) settles(c *claim, e *evidence) bool {
	return cur != nil && cur.life == e.Life && cur.standing == current && (!e.doubtful || cur.logged && cur.loggedAs == c.clientID)
}

func evidenceOn(replica *fsm.Replica, c *claim, cur *cursor) evidence {
	e := evidenceFrom(replica.Lives(c.GroupQueue), c.Group)
	if cur.settles(c, &e) && (!c.namesLife() || c.life == cur.lifeName) {
		return e // as it is for nearly every pull
	}
	h := replica.History(c.GroupQueue, c.clientID)
	e = evidenceFrom(h.Lives, c.Group)
	e.broadcasting, e.push = h.Broadcasting, h.Push
	e.safe = safeRange{last: h.StartOfLife, resume: h.StartOfLife}
	if h.Stored && !h.Broadcasting {
		e.safe = safeRange{last: max(h.StartOfLife, h.Offset), resume: max(h.Min, h.Offset)}
	}
	if e.doubtful && !cur.settles(c, &e) {
		// Unless the group broadcasts, a queue has one owner, who may have had no name then.
		e.followed, e.known, e.saved = h.Followed, h.Known || h.KnownNameless && !h.Broadcasting, h.MovedFrom
	}
	return e
}

// weigh returns the connection's cursor in the queue's present life, or nil if there
// is no such queue. The caller holds r.mu.
func (r *Reader) weigh(c *claim) (*cursor, evidence) {
	cur := r.cursors[c.GroupQueue]
	e := evidenceOn(r.consuming.replica, c, cur)
	if !e.Exists() {
		return nil, e
	}
	if cur == nil || cur.life != e.Life {
		fresh := &cursor{life: e.Life, lifeName: fmt.Sprintf("%d.%d", e.Life.RestoredAt, e.Life.Index)}
		if cur != nil && c.Group != message.ToolsGroup {
			fresh.outdated = cur.next.Load()
		}
		cur = fresh
		remember(r.conn.Notes, &r.cursors, cloned(c.GroupQueue), cur)
	}
	if cur.standing == presumed {
		e.safe = cur.arrival
	}
	return cur, e
}

// lookupsIn returns what the connection has asked about a life. The caller holds r.mu.
func (r *Reader) lookupsIn(at topicQueue, life fsm.Life) lookups {
	if asked := r.lookups[at]; asked.life == life {
		return asked
	}
	return lookups{life: life}
}

// noteLookup remembers an offset that the client is being given.
func (r *Reader) noteLookup(at topicQueue, extent fsm.Extent, note func(*lookups)) {
	if !extent.Exists() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := r.lookupsIn(at, extent.Life)
	note(&asked)
	remember(r.conn.Notes, &r.lookups, topicQueue{strings.Clone(at.topic), at.queue}, asked)
}

// standingOf judges a pull. unchecked means that its offset is from an earlier life.
func standingOf(c *claim, cur *cursor, e *evidence, asked lookups) standing {
	switch {
	case c.namesLife():
		return currentIf(c.life == cur.lifeName || c.life == AnyLife || c.offset <= e.safe.last)
	case cur.standing == current, c.offset <= e.safe.last:
		return current
	case c.seeks && asked.sought && c.offset != cur.outdated:
		return current
	case c.offset == cur.outdated:
		return unchecked
	case !e.doubtful:
		return current
	case c.offset > e.Max:
		return unchecked
	case (c.seeks || e.broadcasting || !e.UsedEarlier) && (c.offset == asked.end || c.offset == asked.byTime):
		return current
	case !c.kept && !e.push && (e.followed || !e.UsedEarlier): // the application's own choice
		return current
	case c.clientID == "" && e.followed:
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

// checkLife sends a pull back if its offset is from an earlier life of the queue.
func (r *Reader) checkLife(p *Pull) (replied bool, err error) {
	c := &p.claim
	r.mu.Lock()
	cur, e := r.weigh(c)
	if cur == nil {
		r.mu.Unlock()
		return false, topics.NotFound(c.Topic)
	}
	if p.query.Life != e.Life { // what a held pull has skipped was of the life before
		p.query.Life, p.query.Offset = e.Life, c.offset
	}
	p.cursor = cur
	var asked lookups
	if cur.standing != current {
		asked = r.lookupsIn(topicQueue{c.Topic, c.Queue}, e.Life)
	}
	cur.standing, cur.arrival = standingOf(c, cur, &e, asked), e.safe
	if cur.standing == unchecked {
		cur.movedFrom = c.offset
		r.mu.Unlock()
		return true, r.consuming.sendBack(p, &e)
	}
	cur.next.Store(c.offset)
	news := cur.standing == current && e.doubtful && (c.kept || e.GroupExists) && (!cur.logged || cur.loggedAs != c.clientID)
	follow := fsm.Follow{Group: c.Group, Topic: c.Topic, Queue: c.Queue, Life: e.Life.Index, ClientID: c.clientID, Broadcasting: e.broadcasting}
	if news {
		cur.logged, cur.loggedAs = true, c.clientID
		if e.broadcasting {
			follow.MovedFrom = max(cur.movedFrom, e.saved)
		}
	}
	r.mu.Unlock()
	if news {
		r.consuming.logFollower(p.who, follow)
	}
	if c.namesLife() {
		c.life = cur.lifeName // in case the queue's life ends while the pull is held
	}
	return false, nil
}

// logFollower does not wait: if the entry is lost, the consumer only gets some messages twice.
func (c *Consuming) logFollower(who access.Principal, follow fsm.Follow) {
	h := c.replica.History(fsm.GroupQueue{Group: follow.Group, Topic: follow.Topic, Queue: follow.Queue}, follow.ClientID)
	if h.Known && h.MovedFrom == follow.MovedFrom {
		return
	}
	if err := c.opts.Groups.ReserveReader(who, follow.Group, follow.ClientID); err == nil {
		c.lead.Go(fsm.Encode(follow), func([]fsm.Result, error) {})
	}
}

// sendBack replies with the offset to go on from, unless it returns an error.
func (c *Consuming) sendBack(p *Pull, e *evidence) error {
	if err := c.lead.Barrier(); err != nil { // a deposed leader lags, and would rewind the group
		return err
	}
	c.complaints.Do(func() {
		c.opts.Logger.Info("sent a consumer back: its offset is from before the queue was restored or made anew",
			"group", p.Group, "topic", p.Topic, "queue", p.Queue, "from", p.Offset, "to", e.safe.resume)
	})
	status, extent := OffsetMoved, c.replica.Extent(p.Topic, p.Queue)
	if e.broadcasting {
		status = OwnOffsetMoved
	}
	p.reply(status, &fsm.Page{Next: e.safe.resume, Min: extent.Min, Max: extent.Max})
	return nil
}

// checkCommitsLife refuses an offset that the queue does not have, or that is from an earlier life of it.
func (r *Reader) checkCommitsLife(c *claim) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	cur, e := r.weigh(c)
	if cur == nil {
		return topics.NoQueue(c.Topic, c.Queue)
	}
	if c.offset > e.Max {
		return message.Errorf(message.Invalid, "queue %d of topic %s ends at offset %d, so %d was not stored", c.Queue, c.Topic, e.Max, c.offset)
	}
	switch standingOfCommit(c, cur, &e, r.lookupsIn(topicQueue{c.Topic, c.Queue}, e.Life)) {
	case presumed:
		cur.standing, cur.arrival = presumed, e.safe
	case unchecked:
		cur.outdated = cmp.Or(cur.outdated, c.offset) // whatever kind of consumer it is, it stands there
		return message.Errorf(message.Invalid,
			"offset %d was not stored, as it may be from before queue %d of topic %s was restored or made anew: to move a group, reset it",
			c.offset, c.Queue, c.Topic)
	}
	return nil
}

// standingOfCommit is standingOf for a commit.
func standingOfCommit(c *claim, cur *cursor, e *evidence, asked lookups) standing {
	anonymous := c.clientID == ""
	switch {
	case c.namesLife():
		return standingOf(c, cur, e, asked)
	case cur.standing == current:
		// A consumer that seeks, and was sent back, commits its old offset until it has new messages.
		return currentIf(c.offset > cur.movedFrom || c.offset <= cur.next.Load())
	case c.offset <= e.safe.last:
		return current
	case c.offset == cur.outdated || c.offset == cur.movedFrom:
		return unchecked
	case !e.doubtful:
		return current
	case anonymous && (c.offset == asked.byTime || c.offset == asked.end && !e.UsedEarlier): // a tool moves the group
		return current
	case anonymous && e.followed:
		return presumed
	}
	return currentIf(e.known)
}
