package remotingfront

import (
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxPending bounds one connection's requests that wait on their own
	// goroutine, held pulls above all.
	maxPending = 16384
	// pendingCost is the memory of such a request, besides its own bytes.
	pendingCost = 8 << 10
	// fewPending is how many of them a connection may have once half of the node's
	// room for them is taken.
	fewPending = 32
	// maxReading bounds one connection's pages in memory, should it stop reading.
	maxReading = 4
	// smallPage is the most that is sent out of turn while the node is congested.
	smallPage = 32 << 10
	// largeBody is above what a request may bring without passing the writers' gate.
	largeBody = 64 << 10
	// noteMemory is the memory of one thing that is kept about a connection, without any long text.
	noteMemory = 500
	// freeNotes is what each connection may have of those, however many others have.
	freeNotes = 4 << 10
)

// room bounds the memory that all sessions use to serve requests. While there is
// plenty, it costs a request no lock.
type room struct {
	// memory is what the node plans with.
	memory     int64
	pending    atomic.Int64 // bytes
	maxPending int64
	// readers is passed to make a reply of megabytes, and writers to make such a command.
	readers, writers gate
	// line is where large replies wait while the node is congested.
	line     line
	sessions atomic.Int64
	// notes is for what is kept about connections: what they announce, their filters and their positions.
	notes   *memory.Room
	filters filters
	// batches bounds the bytes of the large batches that are not committed yet. maxBatch is the largest.
	batches  *semaphore.Weighted
	maxBatch int64
	// decoders bounds the memory with which compressed bodies are checked.
	decoders *semaphore.Weighted
	// complaints thins out the log lines that every request can cause.
	complaints rate.Sometimes
	// damageReports does so for pending messages that cannot be read.
	damageReports rate.Sometimes
}

func newRoom(limit int64) *room {
	batches := max(limit/32, leastBatchLimit)
	return &room{
		memory: limit, maxPending: limit / 4, notes: memory.NewRoom(limit/8, freeNotes),
		batches: semaphore.NewWeighted(batches), maxBatch: min(batches, mostBatchLimit),
		decoders:      semaphore.NewWeighted(max(limit/8, largestDecoder)),
		readers:       gate{places: make(chan struct{}, max(4, limit/(64<<20)))},
		writers:       gate{places: make(chan struct{}, max(4, limit/(256<<20)))},
		complaints:    rate.Sometimes{First: 100, Interval: time.Second},
		damageReports: rate.Sometimes{First: 100, Interval: time.Second},
	}
}

// remember stores a value in one of a session's tables, all of which it can do without:
// if there is no room, the table starts afresh. The caller holds s.mu.
func remember[K comparable, V any](s *session, table *map[K]V, key K, value V) {
	if _, known := (*table)[key]; !known && !s.notes.Take(noteMemory) {
		s.notes.Return(len(*table) * noteMemory)
		s.notes.Force(noteMemory)
		*table = map[K]V{}
	}
	(*table)[key] = value
}

// gate is a semaphore that takes no lock unless it is full.
type gate struct {
	inside atomic.Int32
	places chan struct{} // those handed on to a waiter
}

func (g *gate) enter() {
	if int(g.inside.Add(1)) > cap(g.places) {
		<-g.places
	}
}

func (g *gate) leave() {
	if int(g.inside.Add(-1)) >= cap(g.places) {
		g.places <- struct{}{}
	}
}

// crowded reports whether so many requests wait that no connection should be read
// faster than it is served.
func (r *room) crowded() bool { return r.pending.Load() > r.maxPending/8 }

// admit makes room for a request on its own goroutine, which must call dismiss.
func (s *session) admit(request *remoting.Command) (cost int64, err error) {
	cost = int64(pendingCost + request.Size())
	own, all, limit := s.pending.Add(1), s.room.pending.Add(cost), s.room.maxPending
	switch {
	case own > maxPending:
		err = message.Errorf(message.Busy, "this connection already has %d requests waiting", maxPending)
	case own > fewPending && all > limit/2, (own > 1 || cost > 2*pendingCost) && all > limit:
		err = message.Errorf(message.Busy, "the node has no memory for more waiting requests, of which this connection has %d", own-1)
	}
	if err != nil {
		s.dismiss(cost)
	}
	return cost, err
}

func (s *session) dismiss(cost int64) {
	s.pending.Add(-1)
	s.room.pending.Add(-cost)
}

// congested reports whether a large reply must wait for its turn.
func (s *session) congested() bool { return s.room.line.busy.Load() || s.caller.Congested() }

// inTurn runs reply once the node is no longer congested, one at a time. It
// reports false if the session ended first.
func (s *session) inTurn(reply func()) bool {
	// A connection that does not read gets no second place in the line.
	s.inLine.Lock()
	defer s.inLine.Unlock()
	s.caller.WaitWritable()
	turn := s.room.line.join(s.born)
	defer s.room.line.leave(turn)
	select {
	case <-turn:
	case <-s.caller.Done():
		return false
	case <-s.ctx.Done():
		return false
	}
	for s.caller.Congested() {
		select {
		case <-time.After(2 * time.Millisecond):
		case <-s.ctx.Done():
			return false
		}
	}
	if s.gone() {
		return false
	}
	reply()
	return true
}

func (s *session) gone() bool {
	select {
	case <-s.caller.Done():
		return true
	default:
		return false
	}
}

// respondAtLength gives a request with a largeReply its outcome no faster than replies are read.
func (s *session) respondAtLength(responder remoting.Responder, respond func()) {
	s.reading <- struct{}{}
	defer func() { <-s.reading }()
	s.caller.WaitWritable()
	s.room.readers.enter()
	congested := s.congested()
	if !congested {
		respond()
	}
	s.room.readers.leave()
	if congested && !s.inTurn(respond) {
		relay.Respond(responder, nil, raftlog.ErrNotProposed)
	}
}
