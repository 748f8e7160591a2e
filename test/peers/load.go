package main

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
)

// This file is package bench's work for systems that are reached through a client library.

// publish sends a request, of as many copies of body as the workload's batch has, and calls done once.
// It may keep body. One goroutine calls it.
type publish func(body []byte, done func(error))

// library is a system's own client. What it opens is closed by the functions that it gives to onClose.
type library struct {
	publisher func(ctx context.Context, w workload, index int, onClose func(func())) (publish, error)
	// subscribe delivers the backlog from its start, or else new messages. It returns the backlog's size.
	subscribe func(ctx context.Context, w workload, to sink, onClose func(func())) (int64, error)
}

// sink takes what a subscription gives, from any goroutine.
type sink struct {
	deliver func(body []byte)
	fail    func(error)
}

// answerTimeout is how long a first send or a first delivery may take.
const answerTimeout = 30 * time.Second

// tally counts what happens between open and shut. Errors count from the start.
type tally struct {
	mu        sync.Mutex
	began     time.Time
	over      bool
	result    bench.Result
	bytes     int64
	latencies *hdrhistogram.Histogram
}

func newTally() *tally { return &tally{latencies: hdrhistogram.New(1, time.Hour.Microseconds(), 3)} }

func (t *tally) open() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.began = time.Now()
}

// count returns the messages so far.
func (t *tally) count(messages, size int, latency time.Duration, err error) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.over:
	case err != nil:
		if t.result.Errors++; t.result.FirstError == "" {
			t.result.FirstError = err.Error()
		}
	case !t.began.IsZero():
		t.result.Messages += int64(messages)
		t.bytes += int64(messages * size)
		_ = t.latencies.RecordValue(latency.Microseconds()) // it fails only beyond an hour
	}
	return t.result.Messages
}

// fail counts an error, unless that is nil.
func (t *tally) fail(err error) {
	if err != nil {
		t.count(0, 0, 0, err)
	}
}

func (t *tally) shut() bench.Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
	r := t.result
	r.Seconds = time.Since(t.began).Seconds()
	r.MessagesPerSecond, r.MiBPerSecond = float64(r.Messages)/r.Seconds, float64(t.bytes)/(1<<20)/r.Seconds
	r.P50Micros, r.P99Micros, r.MaxMicros = t.latencies.ValueAtQuantile(50), t.latencies.ValueAtQuantile(99), t.latencies.Max()
	return r
}

// session is one measurement through a library.
type session struct {
	library
	workload
	*tally
	workers sync.WaitGroup
	closers []func()
}

func (s *session) onClose(f func()) { s.closers = append(s.closers, f) }

func (l library) measure(ctx context.Context, w workload) (bench.Result, error) {
	s := &session{library: l, workload: w, tally: newTally()}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		s.workers.Wait()
		for _, f := range slices.Backward(s.closers) {
			f()
		}
	}()
	if w.kind.readsBacklog() {
		return s.read(ctx)
	}
	publishers, err := s.connect(ctx)
	if err != nil {
		return bench.Result{}, err
	}
	if w.kind == paced {
		if err := s.pace(ctx, publishers); err != nil {
			return bench.Result{}, err
		}
	} else {
		for _, p := range publishers {
			s.workers.Go(func() { s.saturate(ctx, p) })
		}
	}
	sleep(ctx, w.Warmup)
	s.open()
	sleep(ctx, w.Duration)
	return s.shut(), ctx.Err()
}

// connect returns publishers that have each had a send acknowledged, so that setting up is off the clock.
func (s *session) connect(ctx context.Context) ([]publish, error) {
	publishers, acks := make([]publish, s.Connections), make(chan error, s.Connections)
	for i := range publishers {
		var err error
		if publishers[i], err = s.publisher(ctx, s.workload, i, s.onClose); err != nil {
			return nil, err
		}
		publishers[i](make([]byte, s.Size), func(err error) { acks <- err })
	}
	timeout := time.After(answerTimeout)
	for range publishers {
		select {
		case err := <-acks:
			if err != nil {
				return nil, err
			}
		case <-timeout:
			return nil, errors.New("the first send got no answer")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return publishers, nil
}

// saturate keeps a connection's share of the requests in flight.
func (s *session) saturate(ctx context.Context, send publish) {
	body, slots := randomBytes(s.Size), make(chan struct{}, s.InFlight/s.Connections)
	for ctx.Err() == nil {
		select {
		case slots <- struct{}{}:
			began := time.Now()
			send(body, func(err error) {
				s.count(s.Batch, s.Size, time.Since(began), err)
				<-slots
			})
		case <-ctx.Done():
		}
	}
}

// pace sends at the workload's rate, and counts deliveries from the time that each was due.
func (s *session) pace(ctx context.Context, publishers []publish) error {
	epoch := time.Now()
	stamp := uint64(epoch.UnixNano())
	_, err := s.subscribe(ctx, s.workload, sink{fail: s.fail, deliver: func(body []byte) {
		if binary.BigEndian.Uint64(body) == stamp {
			s.count(1, len(body), time.Since(epoch)-time.Duration(binary.BigEndian.Uint64(body[8:])), nil)
		}
	}}, s.onClose)
	if err != nil {
		return err
	}
	template := randomBytes(s.Size)
	binary.BigEndian.PutUint64(template, stamp)
	s.workers.Go(func() {
		for i, due := range bench.Pace(epoch, s.Rate) {
			if ctx.Err() != nil {
				return
			}
			body := slices.Clone(template)
			binary.BigEndian.PutUint64(body[8:], uint64(due))
			publishers[i%len(publishers)](body, s.fail)
		}
	})
	return nil
}

// read times the backlog from its first delivery, so that a library's setting up is off the clock.
func (s *session) read(ctx context.Context) (bench.Result, error) {
	var size int64
	var first sync.Once
	sized, finished := make(chan struct{}), make(chan struct{})
	finish := sync.OnceFunc(func() { close(finished) })
	timeout := time.NewTimer(answerTimeout)
	size, err := s.subscribe(ctx, s.workload, sink{fail: s.fail, deliver: func(body []byte) {
		first.Do(func() {
			<-sized
			s.open()
			timeout.Reset(s.Duration)
		})
		if s.count(1, len(body), 0, nil) == size {
			finish()
		}
	}}, s.onClose)
	close(sized)
	if err != nil {
		return bench.Result{}, err
	}
	select {
	case <-finished:
	case <-ctx.Done():
	case <-timeout.C:
	}
	result := s.shut()
	return result, errors.Join(ctx.Err(), usable(result, s.workload))
}

func (l library) probe(ctx context.Context) error {
	_, err := l.measure(ctx, workload{kind: oneByOne, Options: shape(sendTopic, 1024, 1, 1, 1)})
	return err
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
