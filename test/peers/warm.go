package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"
)

// A JVM is warmed in steps. It is steady once the last few steps were no faster than those before them, and
// its compilers were all but idle. The rate alone would not do: it rises by less than it varies.
const (
	steadySteps  = 3
	steadyGain   = 1.05
	idleCompiler = 0.05 // cores
)

// step is one short run off the record.
type step struct {
	rate          float64
	compilerCores float64
}

func steady(steps []step) bool {
	if len(steps) < 2*steadySteps {
		return false
	}
	sum := func(some []step) (total step) {
		for _, s := range some {
			total = step{total.rate + s.rate, total.compilerCores + s.compilerCores}
		}
		return total
	}
	steps = steps[len(steps)-2*steadySteps:]
	before, last := sum(steps[:steadySteps]), sum(steps[steadySteps:])
	return last.rate > 0 && last.rate <= steadyGain*before.rate && last.compilerCores <= steadySteps*idleCompiler
}

// warmth is how a JVM was warmed on one workload.
type warmth struct {
	Seconds float64 `json:"seconds"`
	Steady  bool    `json:"steady"`
}

func (w warmth) String() string {
	if w.Steady {
		return fmt.Sprintf("%.0f s", w.Seconds)
	}
	return fmt.Sprintf("%.0f s, and not yet steady", w.Seconds)
}

// warm runs a workload off the record: until it is steady or the time is up if a JVM takes part, and else for one step.
func (t *trial) warm(ctx context.Context, w workload) error {
	w.Warmup, w.Duration = 0, t.Schedule.Round/3
	if !t.system.jvm && w.kind != javaPair {
		_, err := t.step(ctx, w)
		return err
	}
	var steps []step
	began := time.Now()
	for !steady(steps) && time.Since(began) < t.Schedule.Warmup {
		s, err := t.step(ctx, w)
		if err != nil {
			return err
		}
		steps = append(steps, s)
		if t.config.verbose {
			log.Printf("%s: warming %s: %s msg/s, compilers on %.2f cores", t.system.name, w.name, number(s.rate), s.compilerCores)
		}
	}
	t.Warmed[w.name] = warmth{time.Since(began).Seconds(), steady(steps)}
	log.Printf("%s: warmed %s for %s", t.system.name, w.name, t.Warmed[w.name])
	return nil
}

func (t *trial) step(ctx context.Context, w workload) (step, error) {
	began, before := time.Now(), t.cluster.compilerSeconds()
	// A cold system may refuse or stall. Only one that is gone ends the trial.
	result, _ := t.work(ctx, w)
	s := step{result.MessagesPerSecond, (t.cluster.compilerSeconds() - before) / time.Since(began).Seconds()}
	return s, errors.Join(context.Cause(ctx), t.cluster.check())
}
