package fsm

import (
	"sync"
	"sync/atomic"
)

// background runs the slow disk work of sealing and retention in order, and
// none of it after a failure. Its short queue makes Commit wait for a disk that
// falls behind, which bounds the indexes held in memory.
type background struct {
	jobs    chan func() error
	done    sync.WaitGroup
	failure atomic.Pointer[error]
}

func startBackground() *background {
	b := &background{jobs: make(chan func() error, 2)}
	go func() {
		for job := range b.jobs {
			if b.err() == nil {
				if err := job(); err != nil {
					b.failure.Store(&err)
				}
			}
			b.done.Done()
		}
	}()
	return b
}

func (b *background) add(job func() error) {
	b.done.Add(1)
	b.jobs <- job
}

func (b *background) err() error {
	if err := b.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (b *background) wait() error {
	b.done.Wait()
	return b.err()
}

func (b *background) stop() error {
	close(b.jobs)
	return b.wait()
}
