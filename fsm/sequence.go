package fsm

import (
	"cmp"
	"strconv"
	"time"
)

// A producer's last send to a queue is remembered for at least producerLifetime,
// unless more than producerLimit pairs of producer and queue follow it sooner.
// A repeat of a send that may have been forgotten is never stored: see Commands.Repeat.
const (
	producerLifetime = 15 * 60 * 1000 // ms
	producerLimit    = 50_000
	// repeatTransit is how long a repeat may take from its producer to the log.
	repeatTransit = 60 * 1000 // ms
)

// producers keeps two generations, so that expiry is one step and needs no order.
type producers struct {
	Current  map[string]lastSend `json:"current,omitempty"`
	Previous map[string]lastSend `json:"previous,omitempty"`
	Since    int64               `json:"since"`
	// Forgotten is the serving time up to which sends may have been forgotten.
	Forgotten int64 `json:"forgotten,omitempty"`
}

type lastSend struct {
	Sequence int64 `json:"sequence"`
	Offset   int64 `json:"offset"`
	Position int64 `json:"position"`
}

func (a *applier) expireProducers() {
	p, now := &a.Producers, cmp.Or(a.ServingTime, a.Time) // entries of format 1 have no serving time
	if now-p.Since < producerLifetime && len(p.Current) < producerLimit {
		return
	}
	if a.ServingTime != 0 && len(p.Previous) > 0 {
		p.Forgotten = p.Since
	}
	p.Current, p.Previous, p.Since = nil, p.Current, now
}

// Sequence adds the command that makes the next count records, all for one
// queue, a producer's send with this sequence number: if it was stored before,
// they store nothing and get the results of the first time.
func (c Commands) Sequence(producer string, number int64, count int) Commands {
	c, start := c.begin(kindSequence)
	c = be.AppendUint64(be.AppendUint64(c, uint64(number)), uint64(count))
	return append(c, producer...).end(start)
}

// Repeat is Sequence for a send whose first attempt was made age ago and may have stored it.
// If the state can no longer tell, its records store nothing and get the outcome Forgotten.
func (c Commands) Repeat(producer string, number int64, count int, age time.Duration) Commands {
	c, start := c.begin(kindRepeat)
	c = be.AppendUint64(c, uint64(max(age.Milliseconds(), 1)))
	c = be.AppendUint64(be.AppendUint64(c, uint64(number)), uint64(count))
	return append(c, producer...).end(start)
}

// sequence is the numbered send that is being applied.
type sequence struct {
	producer      []byte
	number, count int64
	age           int64 // of a repeat, in ms
	seen          int64 // how many of its records have been looked at
	key           string
	start         int64 // the position of its first record
	earlier       lastSend
	repeated      bool
	forgotten     bool
}

func (s *sequence) decode(k kind, payload []byte) (err error) {
	*s = sequence{}
	if k == kindRepeat {
		if payload, err = readNumbers(payload, &s.age); err != nil {
			return err
		}
	}
	s.producer, err = readNumbers(payload, &s.number, &s.count)
	return err
}

// checkSequence returns the result for a record of a send that must not be stored again.
func (a *applier) checkSequence(q *Queue, position int64) (result Result, repeated bool) {
	s := &a.sequence
	if s.seen >= s.count || q == nil {
		*s = sequence{count: max(s.count-s.seen-1, 0), producer: s.producer, number: s.number, age: s.age}
		return result, false
	}
	if s.seen++; s.seen == 1 {
		s.key, s.start = strconv.FormatUint(uint64(q.ID), 10)+" "+string(s.producer), position
		earlier, known := a.Producers.Current[s.key]
		if !known {
			earlier, known = a.Producers.Previous[s.key]
		}
		s.earlier, s.repeated = earlier, known && earlier.Sequence >= s.number
		// Serving time never runs fast, so this errs towards an earlier first attempt.
		firstAttempt := a.ServingTime - s.age - repeatTransit
		s.forgotten = !known && s.age > 0 && a.Producers.Forgotten >= max(firstAttempt, 1)
	}
	if s.forgotten {
		return Result{Outcome: Forgotten}, true
	}
	if s.earlier.Sequence > s.number {
		return Result{Outcome: Stale}, s.repeated
	}
	// The same request has the same layout, so its records lie as far apart as before.
	return Result{Outcome: Duplicate, Offset: s.earlier.Offset + s.seen - 1, Position: s.earlier.Position + position - s.start}, s.repeated
}

func (a *applier) noteSequence(result Result) {
	if s := &a.sequence; s.seen == 1 {
		if a.Producers.Current == nil {
			a.Producers.Current = map[string]lastSend{}
		}
		a.Producers.Current[s.key] = lastSend{Sequence: s.number, Offset: result.Offset, Position: result.Position}
	}
}
