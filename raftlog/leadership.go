package raftlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
)

const (
	// entrySize is where an entry stops taking more commands.
	entrySize = 1 << 20
	// maxWaiting entries may be waiting before Submit blocks.
	maxWaiting = 8
	// abandonAfter is how long entries in flight are waited for once a leadership has ended.
	abandonAfter = time.Second
)

var (
	// ErrNotProposed means that the commands certainly never entered the log.
	ErrNotProposed = errors.New("this node is not the leader")
	// ErrUnknownOutcome means that the commands may or may not be committed.
	ErrUnknownOutcome = errors.New("the leader was lost and the outcome is unknown")
)

// Repeatable turns the loss of the leadership into ErrNotProposed, for a request
// that does no harm if the next leader serves it again.
func Repeatable(err error) error {
	if errors.Is(err, ErrUnknownOutcome) {
		return ErrNotProposed
	}
	return err
}

// Waiter is told, once, what became of its commands: one result for each, or an
// error. That is ErrNotProposed, ErrUnknownOutcome, or a refusal (a full disk, too new
// a command), which stores nothing and leaves the leadership standing. Done must not block.
type Waiter interface {
	Done(results []fsm.Result, err error)
}

// WaiterFunc makes a function a Waiter.
type WaiterFunc func(results []fsm.Result, err error)

// Done calls f.
func (f WaiterFunc) Done(results []fsm.Result, err error) { f(results, err) }

// Leadership is one unbroken spell of this node taking proposals. Commands enter
// the log in the order of their submission, except as their Lanes allow.
type Leadership struct {
	group  *Group
	term   uint64
	active atomic.Bool
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	work     sync.Cond // there may be an entry to propose
	room     sync.Cond // an entry has left waiting or inFlight
	waiting  []*batch  // only the last still takes commands
	inFlight []*batch  // proposed, and not yet answered
	inRaft   window    // those of them whose outcome is open
	// proving is set while one of those is a round of proof, and blocked while full disks
	// keep the others from committing.
	proving, blocked bool
	ended            bool
	// paused is set while a handover waits for the entries in flight.
	paused   bool
	served   stopwatch
	segments segmenter
	ledger   ledger
	// headroom is, by priority, the space that the ledger last found.
	headroom [fsm.Priorities]int64

	prover prover
}

func (g *Group) startLeadership(term uint64) *Leadership {
	l := &Leadership{group: g, term: term}
	l.ctx, l.cancel = context.WithCancel(g.ctx)
	l.work.L, l.room.L = &l.mu, &l.mu
	l.prover.answered.L, l.prover.voters = &l.prover.mu, map[raft.ServerID]*witness{}
	context.AfterFunc(l.ctx, l.prover.abandon)
	l.segments.maxIndex = indexLimit()
	l.ledger.low = make(chan struct{}, 1)
	l.ledger.allowed[fsm.Freeing] = entrySize // the first entry brings the reports on the disks
	go l.proposeLoop(g.raft.Load())
	g.workers.Go(func() {
		g.clock.lead(g.config.otherVoters())
		if err := l.LogServingTime(); err != nil {
			l.end()
			return
		}
		_, start := g.replica.SegmentStarts()
		last := g.log.Last()
		l.mu.Lock()
		l.segments.used = last.End() - start
		l.mu.Unlock()
		l.balance()
		l.active.Store(true)
		g.views.update(nil)
		g.workers.Go(l.keepLedger)
		g.workers.Go(l.watchClocks)
		g.workers.Go(l.followRoundTrip)
		l.manageMembers()
	})
	return l
}

// Term returns the Raft term of the leadership.
func (l *Leadership) Term() uint64 { return l.term }

// Context ends with the leadership.
func (l *Leadership) Context() context.Context { return l.ctx }

// Submit has build add about size bytes of commands to the next entry, where
// they stay together. It blocks while too much is waiting, which pushes back on
// whoever reads the requests. build runs under a lock and must be quick.
func (l *Leadership) Submit(lane Lane, size int, build func(fsm.Commands) fsm.Commands, waiter Waiter) {
	l.mu.Lock()
	for len(l.waiting) > maxWaiting && !l.ended {
		l.room.Wait()
	}
	if l.ended {
		l.mu.Unlock()
		waiter.Done(nil, ErrNotProposed)
		return
	}
	if n := len(l.waiting); n == 0 || l.waiting[n-1].size()+size > entrySize {
		l.waiting = append(l.waiting, newBatch())
	}
	last := len(l.waiting) - 1
	refusal := l.waiting[last].add(lane, build, waiter, l.admit)
	if len(l.waiting[last].parts) == 0 {
		l.waiting[last].recycle()
		l.waiting = l.waiting[:last]
	}
	if l.due() {
		l.work.Signal()
	}
	l.mu.Unlock()
	if refusal != nil {
		waiter.Done(nil, refusal)
	}
}

// admit says why commands may not enter the log, or counts their space. The caller holds the lock.
func (l *Leadership) admit(commands fsm.Commands, space int64) error {
	if err := l.checkLevel(commands); err != nil {
		return err
	}
	return l.ledger.admit(commands, space)
}

// Go submits encoded commands. With none, it is a Barrier that does not block.
func (l *Leadership) Go(commands fsm.Commands, done WaiterFunc) {
	l.Submit(InOrder, len(commands), func(c fsm.Commands) fsm.Commands { return append(c, commands...) }, done)
}

// Start submits encoded commands, and returns how to wait for their results. It
// lets a caller fix their order in the log under a lock, and wait without it.
func (l *Leadership) Start(commands fsm.Commands) (wait func() ([]fsm.Result, error)) {
	var results []fsm.Result
	var err error
	done := make(chan struct{})
	l.Go(commands, func(r []fsm.Result, e error) {
		results, err = r, e
		close(done)
	})
	return func() ([]fsm.Result, error) {
		<-done
		return results, err
	}
}

// Do submits encoded commands and waits for their results.
func (l *Leadership) Do(commands fsm.Commands) ([]fsm.Result, error) { return l.Start(commands)() }

// Change commits changes, for a caller that needs no results.
func (l *Leadership) Change(changes ...fsm.Change) error {
	_, err := l.Do(fsm.Encode(changes...))
	return err
}

// Barrier returns nil if this node led at some moment after the call, and has
// applied all that was committed or submitted before it. It writes nothing: it
// shares the next entry if there is one, and otherwise a round among the voters.
func (l *Leadership) Barrier() error { return Repeatable(l.Change()) }

// due reports whether the first waiting entry should be proposed now.
func (l *Leadership) due() bool {
	if len(l.waiting) == 0 || l.paused {
		return false
	}
	first := l.waiting[0]
	if first.empty() {
		return l.inRaft.entries == 0 || l.blocked && !l.proving
	}
	return l.inRaft.takes(len(l.waiting) > 1 || first.size() >= overlapSize, l.group.log.Synced())
}

// proposeLoop never waits on a timer: entries grow only while the disk or Raft is busy.
func (l *Leadership) proposeLoop(r *raft.Raft) {
	for {
		l.mu.Lock()
		for !l.ended && !l.due() {
			l.work.Wait()
		}
		if l.ended {
			l.mu.Unlock()
			return
		}
		b := l.waiting[0]
		l.waiting, l.inFlight = slices.Delete(l.waiting, 0, 1), append(l.inFlight, b)
		l.inRaft.entries++
		l.room.Broadcast()
		if b.empty() {
			l.proving = true
			l.mu.Unlock()
			go l.settleByProof(b)
			continue
		}
		b.proposedSize = b.size()
		l.inRaft.bytes += b.proposedSize
		l.inRaft.newest = max(l.inRaft.newest, l.group.log.Last().Index) + 1
		b.arrange()
		b.startsSegment = l.segments.next(int64(b.size()), l.group.replica.SegmentIsFull(l.segments.maxIndex))
		elapsed := l.served.take()
		l.mu.Unlock()

		data := b.encode(fsm.Commands{}.Elapse(elapsed))
		fsm.FinishEntry(data, l.group.Now().UnixMilli(), b.startsSegment)
		go l.settle(b, time.Now(), r.Apply(data, 0))
	}
}

func (l *Leadership) settle(b *batch, proposed time.Time, future raft.ApplyFuture) {
	err := future.Error()
	if err == nil {
		if results, ok := future.Response().([]fsm.Result); ok {
			l.committed(b)
			l.finish(b, results, nil)
			l.group.stats.commit.Observe(time.Since(proposed).Seconds())
			return
		}
		err = l.group.Err()
	}
	// Nothing may be proposed after a failure, or it would overtake the retries.
	l.end()
	if errors.Is(err, raft.ErrNotLeader) {
		l.finish(b, nil, ErrNotProposed)
	} else {
		l.finish(b, nil, fmt.Errorf("%w (%w)", ErrUnknownOutcome, err))
	}
}

// settleByProof answers a batch without commands. All before it is applied already,
// unless full disks block that.
func (l *Leadership) settleByProof(b *batch) {
	b.recycle()
	proven := l.prove()
	if !proven {
		l.end()
		l.finish(b, nil, ErrNotProposed)
		return
	}
	l.mu.Lock()
	l.proving = false
	l.mu.Unlock()
	l.committed(b)
	l.finish(b, nil, nil)
}

// committed lets the next entry go to the disks while this one's waiters are answered.
func (l *Leadership) committed(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.startsSegment {
		l.segments.starting = false
	}
	l.inRaft.entries--
	l.inRaft.bytes -= b.proposedSize
	if l.due() {
		l.work.Signal()
	}
}

func (l *Leadership) finish(b *batch, results []fsm.Result, err error) {
	first := b.answer(results, err)
	if !first {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ledger.uncommitted -= b.space
	l.inFlight = slices.DeleteFunc(l.inFlight, func(other *batch) bool { return other == b })
	l.room.Broadcast()
}

// end turns away all that is not yet proposed. What is in flight gets its answer
// from Raft, or is abandoned if none comes.
func (l *Leadership) end() {
	l.mu.Lock()
	waiting, inFlight := l.waiting, slices.Clone(l.inFlight)
	l.waiting, l.ended = nil, true
	l.work.Signal()
	l.room.Broadcast()
	l.mu.Unlock()
	l.cancel()
	go func() { // the caller may hold locks that the waiters need
		for _, b := range waiting {
			l.finish(b, nil, ErrNotProposed)
		}
		if len(inFlight) > 0 {
			pause.For(l.group.ctx, abandonAfter)
		}
		for _, b := range inFlight {
			l.finish(b, nil, ErrUnknownOutcome)
		}
	}()
}

// drain waits until nothing is in flight.
func (l *Leadership) drain() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.inFlight) > 0 {
		l.room.Wait()
	}
}
