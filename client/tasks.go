package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// tasks owns goroutines, so that closing can wait for all of them.
type tasks struct {
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

func newTasks(parent context.Context) *tasks {
	t := new(tasks)
	t.ctx, t.cancel = context.WithCancelCause(parent)
	return t
}

// start runs f in the background, and reports false if it is too late for that.
func (t *tasks) start(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.running.Go(f)
	return true
}

func (t *tasks) stop() {
	t.mu.Lock()
	t.cancel(ErrClosed)
	t.mu.Unlock()
	t.running.Wait()
}

// signal wakes one goroutine. Raising it again before that has no effect.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// backoff is the pause after a number of failures. It starts short because an
// election takes milliseconds.
func backoff(failures int) time.Duration {
	limit := min(2*time.Millisecond<<min(failures, 8), 400*time.Millisecond)
	return limit/2 + rand.N(limit/2)
}

// gaveUp is the error of a retry loop whose context ended after the failure last.
func gaveUp(ctx context.Context, last error) error {
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return context.Cause(ctx)
	case last == nil || errors.Is(last, context.DeadlineExceeded):
		return fmt.Errorf("%w: no answer: %w", ErrUnavailable, ctx.Err())
	}
	return fmt.Errorf("%w: %w: %w", ErrUnavailable, last, ctx.Err())
}

// firstOf tries addrs in order and returns the first success. It moves on when
// one fails or takes longer than patience, but keeps waiting for the slow one.
// Successes that come second go to discard.
func firstOf[T any](ctx context.Context, addrs []string, patience time.Duration,
	try func(context.Context, string) (T, error), discard func(T),
) (winner T, err error) {
	type outcome struct {
		value T
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome)
	err = errors.New("no address is known")
	for open := 0; open > 0 || len(addrs) > 0; {
		if len(addrs) > 0 {
			go func(addr string) {
				value, err := try(ctx, addr)
				outcomes <- outcome{value, err}
			}(addrs[0])
			addrs, open = addrs[1:], open+1
		}
		select {
		case <-time.After(patience):
		case o := <-outcomes:
			open--
			switch {
			case err != nil && o.err == nil:
				winner, err, addrs = o.value, nil, nil
				cancel()
			case err != nil:
				// A node that is up says more about an outage than one that is down.
				if _, said := errors.AsType[*BrokerError](err); !said {
					err = o.err
				}
			case o.err == nil:
				discard(o.value)
			}
		}
	}
	return winner, err
}
