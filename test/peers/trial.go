package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
)

// backlogSize is how many messages the backlog should have, if the system stores them soon enough.
const backlogSize = 200_000

// trial is the measuring of one system.
type trial struct {
	config  config
	system  system
	all     *results
	cluster *cluster // nil while the system is not running
	stored  int64    // in its backlog
	// peaks has the memory of each round, over the workloads so far.
	peaks []memory
	*outcome
}

func (t *trial) run(ctx context.Context) (err error) {
	if err := t.system.fetch(); err != nil {
		return fmt.Errorf("it could not be had: %w", err)
	}
	defer func() { err = errors.Join(err, t.stop()) }()
	t.peaks = make([]memory, t.Schedule.Rounds)
	for _, w := range t.config.workloadsOf(t.system) {
		if err := t.prepare(ctx, w); err != nil {
			return fmt.Errorf("prepare for %s: %w", w.name, err)
		}
		for i := range t.Schedule.Rounds {
			if err := t.record(ctx, w, &t.peaks[i]); err != nil {
				return err
			}
		}
		if top, ok := t.figure(headline.name); ok && t.all.Rate == 0 && slices.Contains(dledger, t.system.name) {
			t.all.Rate, t.all.RateSource = int(top.median/2), "half of the top rate of "+t.Title
		}
		if err := t.all.save(t.config.out); err != nil {
			return err
		}
	}
	for _, peak := range t.peaks {
		t.add(memoryRow, round{Value: peak.AnonymousMiB})
		t.add(residentRow, round{Value: peak.ResidentMiB})
	}
	return nil
}

// prepare makes the system ready for a workload. A JVM stays up, to keep what it has compiled.
// Other systems start in a moment, so each workload gets them new, and the disk back.
func (t *trial) prepare(ctx context.Context, w workload) error {
	if t.cluster == nil || !t.system.jvm {
		if err := errors.Join(t.stop(), t.start(ctx, w.roundTrip)); err != nil {
			return err
		}
	}
	if err := t.cluster.setRoundTrip(w.roundTrip); err != nil {
		return err
	}
	if err := t.cluster.ensureTopic(ctx, w.Topic); err != nil {
		return err
	}
	if w.kind.readsBacklog() {
		if err := t.fill(ctx); err != nil {
			return fmt.Errorf("store the backlog: %w", err)
		}
	}
	return t.warm(ctx, w)
}

func (t *trial) start(ctx context.Context, roundTrip time.Duration) (err error) {
	if t.cluster, err = launch(ctx, t.system, t.config.data, roundTrip); err == nil && roundTrip == 0 {
		t.add(startupRow, round{Value: t.cluster.startup.Seconds() * 1000})
	}
	return err
}

func (t *trial) stop() (err error) {
	if t.cluster != nil {
		err = t.cluster.close()
	}
	t.cluster, t.stored = nil, 0
	return err
}

// fill adds to the backlog in short bursts, until it is large enough or has had the time of several rounds.
func (t *trial) fill(ctx context.Context) (err error) {
	w := workload{kind: ownBatches, Options: shape(backlogTopic, 1024, 1, 2048, 1)}
	w.Duration = t.Schedule.Round / 12
	for i := 0; i < 60 && t.stored < backlogSize && ctx.Err() == nil; i++ {
		// A cold system may refuse a burst.
		var result bench.Result
		result, err = t.cluster.measure(ctx, w)
		t.stored += result.Messages
		if result.Messages == 0 { // commits may take longer than the burst
			w.Duration = min(2*w.Duration, time.Second)
		}
	}
	if t.stored == 0 {
		return errors.Join(bench.ErrNoMessages, err)
	}
	return nil
}

// record measures a workload once, and raises peak to the memory that it takes. It fails only if nothing more can be measured.
func (t *trial) record(ctx context.Context, w workload, peak *memory) error {
	// The probe queues behind whatever the last round left in flight.
	if err := t.cluster.retry(ctx, t.cluster.probe); err != nil {
		return fmt.Errorf("it stopped acknowledging: %w", err)
	}
	settle()
	stop := t.cluster.watchMemory(peak)
	m, err := t.measure(ctx, w.lasting(t.Schedule.Round))
	if fatal := errors.Join(stop(), context.Cause(ctx), t.cluster.check()); fatal != nil {
		return fatal
	}
	for i, to := range w.rows() {
		var r round
		if i == 0 {
			r.Result = &m
		}
		if err != nil {
			r.Failure = err.Error()
		} else {
			r.Value = to.of(m)
		}
		t.add(to, r)
	}
	return nil
}

func (t *trial) measure(ctx context.Context, w workload) (m measurement, err error) {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		m.Result, err = t.work(ctx, w)
		return err
	})
	both.Go(func() (err error) {
		m.ServerCores, err = t.cluster.busyCores(ctx, w)
		return err
	})
	err = both.Wait()
	return m, err
}

// work runs a workload once.
func (t *trial) work(ctx context.Context, w workload) (result bench.Result, err error) {
	if w.kind.readsBacklog() {
		return t.reread(ctx, w)
	}
	if w.kind == paced {
		if w.Rate = cmp.Or(t.config.rate, w.Rate, t.all.Rate); w.Rate == 0 {
			return result, errors.New("it needs -rate, or a DLedger's send-1KiB")
		}
	}
	if result, err = t.cluster.measure(ctx, w); err != nil {
		return result, err
	}
	return result, usable(result, w)
}

// usable rejects a result whose figure would mislead.
func usable(r bench.Result, w workload) error {
	switch {
	case r.Messages == 0:
		return bench.ErrNoMessages
	case r.MessagesPerSecond < 0.9*float64(w.Rate):
		// Latency is known only of messages that arrived.
		return fmt.Errorf("it delivered only %.0f of %d messages a second", r.MessagesPerSecond, w.Rate)
	case r.P50Micros < w.roundTrip.Microseconds():
		return fmt.Errorf("it answered in %d µs, so it did not wait for a replica %s away", r.P50Micros, w.roundTrip)
	}
	return nil
}

// reread reads the backlog again and again for the length of a round.
func (t *trial) reread(ctx context.Context, w workload) (total bench.Result, err error) {
	length := w.Duration
	for end := time.Now().Add(length); time.Now().Before(end); {
		w.Duration = max(time.Until(end), length/10)
		pass, err := t.cluster.measure(ctx, w)
		if err != nil {
			return total, err
		}
		total.Messages += pass.Messages
		total.Seconds += pass.Seconds
		total.MessagesPerSecond = float64(total.Messages) / total.Seconds
		total.Errors += pass.Errors
		total.FirstError = cmp.Or(total.FirstError, pass.FirstError)
	}
	return total, nil
}

func (t *trial) add(to row, r round) {
	t.Rounds[to.name] = append(t.Rounds[to.name], r)
	log.Printf("%s: %s %s %s %s", t.system.name, to.name, number(r.Value), to.unit, r.trouble())
}
