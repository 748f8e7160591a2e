// Package bench is the load generator behind "keelmq bench". It uses only
// requests that RocketMQ serves too.
//
// It often shares its cores with the brokers, so it works on bare connections:
// each reply's callback sends the next request, and no message has a goroutine.
// It does not retry, and a lost connection ends the run.
package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/remoting"
)

// Options describe a workload.
type Options struct {
	// TLS, unless nil, is used on each connection.
	TLS *tls.Config
	// Signer, unless nil, signs each request.
	Signer      *remoting.Signer
	Topic       string
	Queues      int // used on each broker group
	Size        int // of a body
	Batch       int // messages in a send request
	InFlight    int // send requests
	Connections int // to each broker group
	Pull        int // messages asked for in a pull
	Warmup      time.Duration
	Duration    time.Duration
	// Rate, unless 0, replaces InFlight with an open loop of so many requests a second.
	// It is for EndToEnd, whose latency then starts when a request was due.
	Rate int
	// Keys gives each message a key of its own.
	Keys bool
	// Acknowledged, unless nil, counts messages as they are acknowledged, in the warm-up too.
	Acknowledged *atomic.Int64
}

// Result is what a run measured.
type Result struct {
	Messages          int64   `json:"messages"`
	Seconds           float64 `json:"seconds"`
	MessagesPerSecond float64 `json:"messagesPerSecond"`
	MiBPerSecond      float64 `json:"mibPerSecond"`
	P50Micros         int64   `json:"p50Micros"`
	P99Micros         int64   `json:"p99Micros"`
	MaxMicros         int64   `json:"maxMicros"`
	// Errors counts refused requests, in the warm-up too.
	Errors     int64  `json:"errors"`
	FirstError string `json:"firstError,omitempty"`
}

// ErrNoMessages means that a run had nothing to measure.
var ErrNoMessages = errors.New("no message was measured")

// run is one measurement. Times are durations since epoch.
type run struct {
	Options
	epoch     time.Time
	measuring atomic.Bool
	stopped   atomic.Bool
	fail      context.CancelCauseFunc
	lines     []*line
	served    sync.WaitGroup
}

// line is a connection with its counts, which only its callbacks touch.
type line struct {
	*remoting.Conn
	latencies       *hdrhistogram.Histogram
	messages, bytes int64
	errors          int64
	firstError      error
}

func (r *run) now() time.Duration { return time.Since(r.epoch) }

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, time.Hour.Microseconds(), 3) }

func (l *line) observe(latency time.Duration) {
	_ = l.latencies.RecordValue(latency.Microseconds()) // it fails only beyond an hour
}

func (l *line) refused(reply *remoting.Command) {
	if l.errors++; l.firstError == nil {
		l.firstError = reply.Err()
	}
}

// issue sends a request unless the run is over.
func (r *run) issue(l *line, request *remoting.Command, done func(*remoting.Command, error)) {
	if r.stopped.Load() {
		return
	}
	if _, err := l.Go(r.Signer.Sign(request), done); err != nil {
		r.lost(err)
	}
}

func (r *run) lost(err error) {
	r.fail(fmt.Errorf("%w: the run lost its broker: %w", client.ErrUnavailable, err))
}

// target is a broker group's leader and the queues to use there.
type target struct {
	addr   string
	queues []client.QueueInfo
}

func findTargets(ctx context.Context, c *client.Client, o Options) ([]target, error) {
	queues, err := c.TopicQueues(ctx, o.Topic)
	if err != nil {
		return nil, err
	}
	brokers, err := c.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	var targets []target
	for _, broker := range brokers {
		t := target{addr: broker.Addrs[remoting.MasterID]}
		for _, q := range queues {
			if q.BrokerName == broker.Name && (o.Queues == 0 || int(q.QueueID) < o.Queues) {
				t.queues = append(t.queues, q)
			}
		}
		switch {
		case len(t.queues) == 0:
		case len(t.queues) < o.Queues:
			return nil, fmt.Errorf("%w: topic %s has only %d queues; choose another topic or fewer queues", client.ErrInvalid, o.Topic, len(t.queues))
		case t.addr == "":
			return nil, fmt.Errorf("%w: broker group %s has no leader", client.ErrUnavailable, broker.Name)
		default:
			targets = append(targets, t)
		}
	}
	if len(targets) == 0 {
		return nil, fmt.Errorf("%w: no live broker has topic %s", client.ErrUnavailable, o.Topic)
	}
	return targets, nil
}

// measure opens lines through start, and counts until the duration is over, ctx
// ends or finished is closed.
func measure(ctx context.Context, o Options, finished <-chan struct{}, start func(context.Context, *run) error) (Result, error) {
	failed, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	r := &run{Options: o, epoch: time.Now(), fail: fail}
	wait := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-finished:
		case <-failed.Done():
		case <-ctx.Done():
		}
	}
	r.measuring.Store(o.Warmup == 0)
	var began time.Duration
	if err := start(ctx, r); err != nil {
		fail(err)
	}
	if o.Warmup > 0 {
		wait(o.Warmup)
		began = r.now()
		r.measuring.Store(true)
	}
	wait(o.Duration)
	r.measuring.Store(false)
	r.stopped.Store(true)
	elapsed, err := r.now()-began, context.Cause(failed)
	for _, l := range r.lines {
		l.Close()
	}
	r.served.Wait()
	if err != nil {
		return Result{}, err
	}
	return r.result(elapsed)
}

func (r *run) result(elapsed time.Duration) (Result, error) {
	result, latencies := Result{Seconds: elapsed.Seconds()}, newHistogram()
	for _, l := range r.lines {
		latencies.Merge(l.latencies)
		result.Messages += l.messages
		result.MiBPerSecond += float64(l.bytes) / (1 << 20) / result.Seconds
		result.Errors += l.errors
		if l.firstError != nil {
			result.FirstError = l.firstError.Error()
		}
	}
	result.MessagesPerSecond = float64(result.Messages) / result.Seconds
	result.P50Micros, result.P99Micros = latencies.ValueAtQuantile(50), latencies.ValueAtQuantile(99)
	result.MaxMicros = latencies.Max()
	if result.Messages == 0 && result.Errors == 0 {
		return result, ErrNoMessages
	}
	return result, nil
}
