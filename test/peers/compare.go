package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"time"
)

// compare measures each system in turn, and saves the results as they come. It returns them with any error.
func compare(ctx context.Context, c config) (*results, error) {
	all := &results{Systems: map[string]*outcome{}}
	var err error
	if c.keep {
		if all, err = load(c.out); err != nil {
			return nil, err
		}
	}
	all.GRPCRate = cmp.Or(c.rate, grpcRate)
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
			Title: s.title, Durability: s.durability, Setup: s.setup, Began: began, Schedule: c.schedule,
			Rounds: map[string][]round{}, Warmed: map[string]warmth{},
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
