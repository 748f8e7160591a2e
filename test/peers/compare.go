package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
)

// backlogSize is how many messages the backlog should have, if the system stores them soon enough.
const backlogSize = 200_000

// compare measures each system in turn, and saves the results after each. It returns them with any error.
func compare(ctx context.Context, c config) (*results, error) {
	all := &results{Systems: map[string]*outcome{}}
	var err error
	if c.keep {
		if all, err = load(c.out); err != nil {
			return nil, err
		}
	}
	if c.rate > 0 {
		all.Rate, all.RateSource = c.rate, "as chosen"
	}
	if all.Machine, err = describeMachine(); err != nil {
		return nil, err
	}
	if all.Disk, err = measureDisk(c.data, c.schedule); err != nil {
		return nil, err
	}
	var failed []string
	for _, s := range c.systems {
		began := time.Now()
		t := trial{config: c, system: s, all: all, outcome: &outcome{
			Title: s.title, Durability: s.durability, Setup: s.setup, Began: began, Schedule: c.schedule, Rounds: map[string][]round{},
		}}
		all.Systems[s.name] = t.outcome
		if err := t.run(ctx); err != nil {
			log.Printf("%s: %v", s.name, err)
			t.Failure = err.Error()
		}
		if t.incomplete() {
			failed = append(failed, s.name)
		}
		log.Printf("%s: took %s", s.name, time.Since(began).Round(time.Second))
		if err := errors.Join(all.save(c.out), context.Cause(ctx)); err != nil {
			return all, err
		}
	}
	if failed != nil {
		return all, fmt.Errorf("not everything was measured of %v", failed)
	}
	return all, nil
}

// trial is the measuring of one system.
type trial struct {
	config  config
	system  system
	all     *results
	cluster *cluster
	stored  int64 // in the backlog
	*outcome
}

func (t *trial) run(ctx context.Context) (err error) {
	if err := t.system.fetch(); err != nil {
		return fmt.Errorf("it could not be had: %w", err)
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.cluster.close()) }()

	chosen := slices.DeleteFunc(slices.Clone(t.config.workloads), func(w workload) bool { return !slices.Contains(t.system.kinds, w.kind) })
	if err := t.warm(ctx, chosen); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	// The paced workload comes last, as its rate may depend on the others' results.
	closed := slices.DeleteFunc(slices.Clone(chosen), func(w workload) bool { return w.kind == paced })
	for range t.Schedule.Rounds {
		if err := t.round(ctx, closed); err != nil {
			return err
		}
	}
	if top, ok := t.figure(headline.name); ok && t.all.Rate == 0 && slices.Contains(dledger, t.system.name) {
		t.all.Rate, t.all.RateSource = int(top.median/2), "half of the top rate of "+t.Title
	}
	for _, w := range chosen {
		for i := 0; w.kind == paced && i < t.Schedule.Rounds; i++ {
			if err := t.record(ctx, w); err != nil {
				return err
			}
		}
	}
	return nil
}

// start times as many starts from empty folders as are due, and leaves the last one running.
func (t *trial) start(ctx context.Context) (err error) {
	for n := 1; ; n++ {
		if t.cluster, err = launch(ctx, t.system, t.config.data); err != nil {
			return err
		}
		t.add(startupRow, round{Value: t.cluster.startup.Seconds() * 1000})
		if n == t.Schedule.Rounds || !t.system.restarts {
			return nil
		}
		if err := t.cluster.close(); err != nil {
			return err
		}
	}
}

// warm prepares the topics and runs the workloads off the record.
func (t *trial) warm(ctx context.Context, chosen []workload) error {
	for _, topic := range topics {
		if err := t.cluster.retry(ctx, func(ctx context.Context) error { return t.cluster.createTopic(ctx, topic) }); err != nil {
			return err
		}
	}
	of := func(k kind) int { return slices.IndexFunc(chosen, func(w workload) bool { return w.kind == k }) }
	length, javaLength := t.Schedule.Warmup, t.Schedule.Warmup/4
	if !t.system.jvm {
		length /= 12
	} else if of(javaPair) >= 0 {
		length -= javaLength
	}
	if of(backlog) >= 0 {
		if err := t.fill(ctx, 1); err != nil {
			return err
		}
	}
	if err := t.cycle(ctx, chosen, length); err != nil {
		return err
	}
	if of(backlog) >= 0 {
		if err := t.fill(ctx, 20); err != nil {
			return err
		}
	}
	if i := of(javaPair); i >= 0 {
		// The client is a JVM too. It gets the same time with every server, once that is warm.
		if _, err := t.cluster.measure(ctx, chosen[i].lasting(javaLength)); err != nil {
			log.Printf("%s: warming the Java client: %v", t.system.name, err)
		}
	}
	return nil
}

// cycle gives the servers each workload in turn for a while.
func (t *trial) cycle(ctx context.Context, chosen []workload, length time.Duration) error {
	chosen = slices.DeleteFunc(slices.Clone(chosen), func(w workload) bool { return w.kind == javaPair })
	for i, end := 0, time.Now().Add(length); len(chosen) > 0 && time.Now().Before(end); i++ {
		w := chosen[i%len(chosen)].lasting(min(time.Second, length/time.Duration(len(chosen))))
		// A JIT compiler counts calls, and large bodies would only fill the disk.
		w.Size = min(w.Size, 1024)
		switch w.kind {
		case batch, ownBatches:
			w.Size = 128
		case paced:
			w.Rate = 10_000
		}
		// A cold system may refuse or stall. Only one that is gone ends the trial.
		_, _ = t.cluster.measure(ctx, w)
		if err := errors.Join(context.Cause(ctx), t.cluster.check()); err != nil {
			return err
		}
	}
	return nil
}

// fill adds to the backlog until it is large enough, in at most so many short bursts.
func (t *trial) fill(ctx context.Context, bursts int) error {
	w := workload{kind: ownBatches, Options: shape(backlogTopic, 1024, 1, 2048, 1)}
	w.Duration = t.Schedule.Round / 4
	for i := 0; i < bursts && t.stored < backlogSize; i++ {
		result, err := t.cluster.measure(ctx, w)
		if err != nil {
			return fmt.Errorf("store the backlog: %w", err)
		}
		t.stored += result.Messages
	}
	return nil
}

// round measures each workload once, and the memory that they take.
func (t *trial) round(ctx context.Context, chosen []workload) error {
	if len(chosen) == 0 {
		return nil
	}
	stop := t.cluster.watchMemory()
	for _, w := range chosen {
		if err := t.record(ctx, w); err != nil {
			_, _ = stop()
			return err
		}
	}
	peak, err := stop()
	if err == nil {
		t.add(memoryRow, round{Value: peak.AnonymousMiB})
		t.add(residentRow, round{Value: peak.ResidentMiB})
	}
	return err
}

// record measures a workload once. It fails only if nothing more can be measured.
func (t *trial) record(ctx context.Context, w workload) error {
	// The probe queues behind whatever the last workload left in flight.
	if err := t.cluster.retry(ctx, t.cluster.probe); err != nil {
		return fmt.Errorf("it stopped acknowledging: %w", err)
	}
	settle()
	result, err := t.measure(ctx, w.lasting(t.Schedule.Round))
	if fatal := errors.Join(context.Cause(ctx), t.cluster.check()); fatal != nil {
		return fatal
	}
	r := round{Result: &result}
	if err != nil {
		r.Failure = err.Error()
	} else {
		r.Value = w.of(result)
	}
	t.add(w.row, r)
	return nil
}

func (t *trial) measure(ctx context.Context, w workload) (result bench.Result, err error) {
	switch w.kind {
	case backlog:
		return t.reread(ctx, w)
	case paced:
		if w.Rate = t.all.Rate; w.Rate == 0 {
			return result, errors.New("it needs -rate, or a DLedger's send-1KiB")
		}
	}
	if result, err = t.cluster.measure(ctx, w); err != nil {
		return result, err
	}
	return result, usable(result, w.Rate)
}

// usable rejects a result whose figure would mislead: latency is known only of messages that arrived.
func usable(r bench.Result, rate int) error {
	switch {
	case r.Messages == 0:
		return bench.ErrNoMessages
	case r.MessagesPerSecond < 0.9*float64(rate):
		return fmt.Errorf("it delivered only %.0f of %d messages a second", r.MessagesPerSecond, rate)
	}
	return nil
}

// reread reads the backlog again and again for the length of a round.
func (t *trial) reread(ctx context.Context, w workload) (total bench.Result, err error) {
	w.Warmup = 0
	for end := time.Now().Add(w.Duration); time.Now().Before(end); {
		pass, err := t.cluster.measure(ctx, w)
		if err != nil {
			return total, err
		}
		total.Messages += pass.Messages
		total.Seconds += pass.Seconds
		total.MessagesPerSecond = float64(total.Messages) / total.Seconds
	}
	return total, nil
}

func (t *trial) add(to row, r round) {
	t.Rounds[to.name] = append(t.Rounds[to.name], r)
	log.Printf("%s: %s %s %s %s", t.system.name, to.name, number(r.Value), to.unit, r.trouble())
}
