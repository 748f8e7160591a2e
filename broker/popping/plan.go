package popping

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const (
	// maxBytes bounds what one receive gets, but its first message always fits.
	maxBytes = 4 << 20
	// maxAdmitted bounds the messages that one plan puts in flight, delivered or not.
	maxAdmitted = 1024
	// maxParts bounds the queues in one plan.
	maxParts = fsm.MaxDelivered
	// overtakenPause is the wait, in ms, after a queue has changed under a plan.
	overtakenPause = 10
)

// plan is what a receive asks Commit for.
type plan struct {
	source *source
	lease  fsm.Lease
	parts  []*part
	// count and bytes are those of all picks.
	count, bytes int
	// full says that a message did not fit.
	full bool
	// room is how many more messages it may put in flight.
	room int
	// due is when a message that it has left will be due.
	due int64
	// obstacle is why it has left messages, if that is an error.
	obstacle error
	// wait returns the results of its commands, once it is submitted.
	wait func() ([]fsm.Result, error)
}

// part is a plan's share of one queue.
type part struct {
	at        fsm.GroupQueue
	admission fsm.Admission
	picks     []pick
	// claims is the offsets of the messages that were in flight before, and lost those of them that are gone.
	claims []int64
	lost   []fsm.InFlight

	ahead    *lookahead
	admitted bool
}

func (p *part) admits() bool { return p.admission.To > p.admission.From }

// pick is a message for the consumer.
type pick struct {
	fsm.Delivery
	location fsm.Location
	attempt  uint16
}

// attemptLimit returns how often a group is given a message.
func attemptLimit(settings *fsm.GroupSettings) int64 {
	return max(int64(settings.RetryMaxTimes), 0) + 1
}

// exhausted reports whether a message has had all its attempts.
func exhausted(m *fsm.InFlight, limit int64) bool { return int64(m.NextAttempt()) > limit }

// mayFollow reports whether a message may go together with the one before it in its message group. It
// keeps its last attempt until it is the first, or it could become a dead letter without being looked at.
func (r *Request) mayFollow(m *fsm.InFlight, limit int64) bool {
	return !r.OnePerMessageGroup && int64(m.NextAttempt()) < limit
}

// makePlan chooses among a source's messages. The caller holds its line's lock, and has read its terms.
func (r *receive) makePlan(s *source) *plan {
	now, queues := r.now(), s.terms.Queues
	p := &plan{source: s, due: fsm.Never, room: r.roomInFlight(r.Group, s.line.admitting)}
	p.lease = fsm.Lease{Now: now, Until: after(now, r.Invisible), Receipt: r.receipt, Holder: r.renewedFor()}
	first, count := r.queuesToVisit(s)
	for i := 0; i < count && !p.isFull(r) && len(p.parts) < maxParts; i++ {
		id := int32((first - i + len(queues)) % len(queues))
		q := &queues[id]
		from := max(q.Next, q.Min)
		if ahead := s.line.ahead[id]; ahead != nil {
			from = max(ahead.next, q.Min)
		}
		if q.Due > now {
			p.due = min(p.due, q.Due)
			if from >= q.Max {
				continue
			}
		}
		part := &part{
			at:        fsm.GroupQueue{Group: s.line.group, Topic: s.line.topic, Queue: id},
			admission: fsm.Admission{QueueID: q.ID, From: from, To: from},
		}
		if q.Due <= now {
			r.pickDue(p, part)
		}
		if from < q.Max && !p.isFull(r) {
			r.pickNew(p, part, q)
		}
		if len(part.claims) > 0 || part.admits() {
			p.parts = append(p.parts, part)
		}
	}
	return p
}

// queuesToVisit returns the queue to start from, and how many to visit in descending order.
func (r *receive) queuesToVisit(s *source) (first, count int) {
	count = len(s.terms.Queues)
	switch {
	case count == 0:
		return 0, 0
	case r.Queue != AllQueues && !s.retries:
		return int(r.Queue), 1
	case topics.MessageType(s.terms.Topic) == topics.PriorityType && rand.IntN(100) < groups.PriorityFactor(s.terms.Group.Settings):
		return count - 1, count
	}
	return rand.IntN(count), count
}

func (p *plan) isFull(r *receive) bool { return p.full || p.count >= int(r.MaxCount) }

// add reports whether a message fits.
func (p *plan) add(r *receive, part *part, m *fsm.InFlight, location fsm.Location) bool {
	if p.isFull(r) || p.count > 0 && p.bytes+int(location.Size) > maxBytes {
		p.full = true
		return false
	}
	p.count, p.bytes = p.count+1, p.bytes+int(location.Size)
	delivery := fsm.Delivery{GroupQueue: part.at, Offset: m.Offset, Receipt: r.receipt}
	part.picks = append(part.picks, pick{Delivery: delivery, location: location, attempt: m.NextAttempt()})
	return true
}

// pickDue takes messages in flight: those whose invisible time is over, and those that are no longer held up.
func (r *receive) pickDue(p *plan, part *part) {
	line, limit := p.source.line, attemptLimit(&p.source.terms.Group.Settings)
	var due []fsm.InFlight
	var anyExhausted bool
	next := r.replica.EachDue(part.at, p.lease.Now, func(m fsm.InFlight) bool {
		if exhausted(&m, limit) {
			anyExhausted = true
		} else if !line.claimed[place{part.at.Queue, m.Offset}] {
			due = append(due, m)
		}
		return p.count+len(due) < int(r.MaxCount)
	})
	p.due = min(p.due, next)
	if anyExhausted {
		r.lastAttempts.Store(part.at, nil)
		p.due = min(p.due, after(p.lease.Now, sweepInterval)) // they may hide others
	}
	for _, m := range due {
		for goesOn := true; goesOn && r.pickInFlight(p, part, &m) && m.Key != 0; {
			m, goesOn = r.replica.Follower(part.at, m)
			goesOn = goesOn && m.Until <= p.lease.Now && r.mayFollow(&m, limit) && !line.claimed[place{part.at.Queue, m.Offset}]
		}
	}
	slices.SortFunc(part.picks, func(a, b pick) int { return cmp.Compare(a.Offset, b.Offset) })
}

func (r *receive) pickInFlight(p *plan, part *part, m *fsm.InFlight) (picked bool) {
	if p.isFull(r) {
		return false
	}
	location, err := r.replica.Locate(part.at, m.Offset)
	if errors.Is(err, store.ErrNotFound) { // retention may have made its copy just then
		location, err = r.replica.Locate(part.at, m.Offset)
	}
	switch {
	case errors.Is(err, store.ErrNotFound):
		part.lost = append(part.lost, *m)
	case err != nil:
		p.obstacle = err
		return false
	case r.liesForRival(p.source, location):
		p.awaitRival()
		return false
	case !p.add(r, part, m, location):
		return false
	}
	part.claims = append(part.claims, m.Offset)
	return err == nil
}

// liesForRival is false for a message that cannot be read: handOver deals with that.
func (r *receive) liesForRival(s *source, location fsm.Location) bool {
	if s.rivals == nil {
		return false
	}
	records, count, _ := r.replica.AppendRecords(nil, []fsm.Location{location})
	var record message.Record
	_, err := record.Decode(records)
	return count == 1 && err == nil && s.isForRival(record.Properties)
}

// awaitRival has the receive look again soon, since the rival may leave instead of taking its message.
func (p *plan) awaitRival() { p.due = min(p.due, after(p.lease.Now, sweepInterval)) }

// pickNew takes messages from the cursor on. One whose message group is held up goes into flight undelivered.
func (r *receive) pickNew(p *plan, part *part, q *fsm.PopQueue) {
	if p.room <= 0 {
		p.obstacle = r.atLimit(r.Group)
		return
	}
	s, admission, before := p.source, &part.admission, *p
	picksBefore, roomToWait := len(part.picks), r.maxUndelivered(len(s.terms.Queues))-q.Undelivered
	order := orderOf(r, s, part)
	scan := fsm.Scan{Topic: part.at.Topic, Queue: part.at.Queue, Offset: admission.From, Tags: s.filter.Tags, Properties: order != nil || s.filter.Match != nil}
	if s.rivals != nil {
		scan.Tags = nil
	}
	var stopped bool
	next, err := r.replica.Scan(scan, func(offset int64, location fsm.Location, properties message.Properties) bool {
		if stopped = s.isForRival(properties); stopped {
			p.awaitRival()
			return false
		}
		if s.filter.Match != nil && !s.filter.Match(properties) {
			return true
		}
		m := fsm.InFlight{Offset: offset}
		switch {
		case p.room == 0 || p.isFull(r):
			stopped = true
		case order != nil && order.holdsUp(&m, properties):
			roomToWait--
			stopped = roomToWait < 0
		default:
			stopped = !p.add(r, part, &m, location)
		}
		if !stopped {
			admission.Messages, p.room = append(admission.Messages, m), p.room-1
		}
		return !stopped
	})
	if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, fsm.ErrNoQueue) {
		p.obstacle = err
	} else if next == admission.From && !stopped {
		p.due = min(p.due, p.lease.Now+overtakenPause)
	}
	if err := r.reserve(r.who, r.Group, len(admission.Messages)*messageMemory); err != nil {
		*p, part.picks, admission.Messages = before, part.picks[:picksBefore], nil
		p.obstacle = err
		return
	}
	admission.To = next
	if next > admission.From && s.line.ahead[part.at.Queue] == nil && q.Next < q.Min {
		s.flow.AddMissed(q.Min - q.Next)
	}
}

// order keeps a queue's new messages behind the earlier ones of their message groups.
type order struct {
	request *receive
	replica *fsm.Replica
	part    *part
	limit   int64
	// heldUp is by key, for those that the plan has met.
	heldUp map[uint64]bool
}

// orderOf returns nil for a group that keeps no order.
func orderOf(r *receive, s *source, part *part) *order {
	settings := &s.terms.Group.Settings
	if !r.Ordered && !settings.Orderly {
		return nil
	}
	return &order{request: r, replica: r.replica, part: part, limit: attemptLimit(settings), heldUp: map[uint64]bool{}}
}

// holdsUp gives a message its key, and reports whether it must wait. Messages
// without a message group are one together, since their producers order them by queue.
func (o *order) holdsUp(m *fsm.InFlight, properties message.Properties) bool {
	messageGroup := properties.Get(message.PropertyMessageGroup)
	if messageGroup == "" && o.request.ungroupedAreFree {
		return false
	}
	m.Key = digest("", messageGroup)
	heldUp, follows := o.heldUp[m.Key]
	if !follows {
		var last int64
		last, follows = o.replica.LastWithKey(o.part.at, m.Key)
		heldUp = follows && !slices.ContainsFunc(o.part.picks, func(p pick) bool { return p.Offset == last })
	}
	o.heldUp[m.Key] = heldUp || follows && !o.request.mayFollow(m, o.limit)
	return o.heldUp[m.Key]
}

// encode adds the plan's commands.
func (p *plan) encode(commands fsm.Commands) fsm.Commands {
	for _, part := range p.parts {
		for _, m := range part.lost {
			commands = commands.Acknowledge(part.at.Delivery(m))
		}
		if part.admits() {
			commands = commands.Admit(part.at, p.lease.Now, &part.admission)
		}
		if len(part.picks) > 0 {
			offsets := make([]int64, 0, fsm.MaxDelivered)
			for _, pick := range part.picks {
				offsets = append(offsets, pick.Offset)
			}
			commands = commands.Deliver(part.at, part.admission.QueueID, p.lease, offsets)
		}
	}
	return commands
}

// outcome waits for the commit, and returns the picks that it has granted.
func (p *plan) outcome() (granted []pick, err error) {
	defer p.source.line.settle(p)
	results, err := p.wait()
	if err != nil {
		return nil, err
	}
	granted = make([]pick, 0, p.count)
	for _, part := range p.parts {
		results = results[len(part.lost):]
		if part.admits() {
			part.admitted, results = results[0].Outcome == fsm.Done, results[1:]
		}
		for i, pick := range part.picks {
			if results[0].Offset&(1<<i) != 0 {
				granted = append(granted, pick)
			}
		}
		results = results[min(len(part.picks), 1):]
	}
	return granted, nil
}
