package fsm

import (
	"sync"
	"sync/atomic"
)

// Beyond these, Commit waits for a disk that falls behind. Each seal keeps an index
// and a snapshot in memory, and the other jobs keep next to nothing.
const (
	maxSeals = 3
	maxJobs  = 1024
)

// background runs the slow disk work of sealing and retention in order, and
// none of it after a failure.
type background struct {
	jobs chan job
	// seals has a slot for each seal that is not finished.
	seals   chan struct{}
	done    sync.WaitGroup
	failure atomic.Pointer[error]
}

type job struct {
	run    func() error
	isSeal bool
}

func startBackground() *background {
	b := &background{jobs: make(chan job, maxJobs), seals: make(chan struct{}, maxSeals)}
	go func() {
		for job := range b.jobs {
			if b.err() == nil {
				if err := job.run(); err != nil {
					b.failure.Store(&err)
				}
			}
			if job.isSeal {
				<-b.seals
			}
			b.done.Done()
		}
	}()
	return b
}

func (b *background) add(run func() error) {
	b.done.Add(1)
	b.jobs <- job{run: run}
}

func (b *background) addSeal(run func() error) {
	b.seals <- struct{}{}
	b.done.Add(1)
	b.jobs <- job{run: run, isSeal: true}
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
