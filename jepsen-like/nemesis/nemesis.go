package nemesis

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

// Patience is how long a group may take over anything that it owes. It is far above the usual time, so
// that a busy machine is not mistaken for a stall.
const Patience = time.Minute

// lastTry replaces Patience once the run has failed: it only gathers more evidence.
const lastTry = 3 * time.Second

// Nemesis injects faults into one cluster.
type Nemesis struct {
	Cluster  *cluster.Cluster
	Recorder *history.Recorder
	// Kinds lists the operations that the workloads make.
	Kinds   []history.Kind
	Clients *workload.Env
}

// Run follows the plan until the time is up or the run has failed, and leaves no fault in force.
// An error is the harness's own.
func (n *Nemesis) Run(ctx context.Context, plan iter.Seq[Episode], duration time.Duration) error {
	end := time.Now().Add(duration)
	n.awaitSend(ctx, "the first send")
	for episode := range plan {
		if err := n.play(ctx, episode); err != nil || n.failed() || ctx.Err() != nil || time.Now().After(end) {
			return err
		}
	}
	sleep(ctx, time.Until(end))
	return nil
}

func (n *Nemesis) play(ctx context.Context, e Episode) error {
	first := e.Steps[0].Fault
	if first.Alone && !n.AwaitWhole(ctx) {
		return nil
	}
	tolerated := len(e.Steps) == 1 && first.Tolerated && n.Cluster.Whole(ctx)

	var scenes []*Scene
	for _, step := range e.Steps {
		s := &Scene{Nemesis: n, Rand: rand.New(rand.NewPCG(step.Seed, 0)), ctx: ctx}
		s.record = history.Fault{Name: step.Fault.Name, Family: step.Fault.Family, Start: n.Recorder.Now()}
		scenes = append(scenes, s)
		step.Fault.Inject(s)
		healAt := time.Now().Add(step.Hold)
		if tolerated {
			n.awaitSend(ctx, "a send despite "+first.Name)
		}
		sleep(ctx, time.Until(healAt))
	}
	var err error
	for _, s := range slices.Backward(scenes) {
		if s.finish(); s.err != nil {
			err = errors.Join(err, fmt.Errorf("inject %s: %w", s.record.Name, s.err))
		}
	}

	if !e.Hasty {
		n.awaitSend(ctx, "a send after healing")
	}
	if first.Alone {
		n.AwaitWhole(ctx)
	}
	sleep(ctx, e.Calm)
	return err
}

func succeeded(kind history.Kind) func(*history.Op) bool {
	return func(op *history.Op) bool { return op.Kind == kind && op.Outcome == history.OK }
}

func (n *Nemesis) awaitSend(ctx context.Context, what string) {
	n.awaitOp(ctx, what, succeeded(history.Send))
}

// awaitOp waits for a matching operation that begins from now on.
func (n *Nemesis) awaitOp(ctx context.Context, what string, match func(*history.Op) bool) {
	since := n.Recorder.Now()
	n.Await(ctx, what, func() (found bool) {
		n.Recorder.With(func(h *history.History) { found = h.AnySince(since, match) })
		return found
	})
}

// AwaitWhole waits until every node is a ready voter.
func (n *Nemesis) AwaitWhole(ctx context.Context) bool {
	return n.Await(ctx, "every node to be a ready voter", func() bool {
		whole := n.Cluster.Whole(ctx)
		if !whole {
			sleep(ctx, 50*time.Millisecond)
		}
		return whole
	})
}

// failed reports whether the group has stalled, or a node has stopped without cause.
func (n *Nemesis) failed() (failed bool) {
	n.Recorder.With(func(h *history.History) {
		failed = slices.ContainsFunc(h.Waits, func(w history.Wait) bool { return !w.Met }) ||
			slices.ContainsFunc(h.Exits, func(e history.Exit) bool { return !e.Excused })
	})
	return failed
}

// Await polls done for at most Patience, and records how long it took.
func (n *Nemesis) Await(ctx context.Context, what string, done func() bool) bool {
	return n.AwaitFor(ctx, Patience, what, done)
}

// AwaitFor is Await with a limit of its own.
func (n *Nemesis) AwaitFor(ctx context.Context, limit time.Duration, what string, done func() bool) bool {
	wait := history.Wait{For: what, Start: n.Recorder.Now()}
	for wait.Met = done(); !wait.Met && n.Recorder.Now() < wait.Start+limit; wait.Met = done() {
		if sleep(ctx, 10*time.Millisecond); ctx.Err() != nil || n.Recorder.Now() > wait.Start+lastTry && n.failed() {
			return false
		}
	}
	wait.End = n.Recorder.Now()
	n.Recorder.With(func(h *history.History) { h.Waits = append(h.Waits, wait) })
	return wait.Met
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
