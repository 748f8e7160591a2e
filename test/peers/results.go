package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// results is the content of results.json. The report and the chart are made from it alone.
type results struct {
	Machine string `json:"machine"`
	Disk    disk   `json:"disk"`
	// Rate and GRPCRate are the messages a second of the delivery workloads.
	Rate       int                 `json:"rate"`
	GRPCRate   int                 `json:"grpcRate"`
	RateSource string              `json:"rateSource"`
	Systems    map[string]*outcome `json:"systems"`
}

type schedule struct {
	Rounds int           `json:"rounds"`
	Round  time.Duration `json:"roundNanos"`
	// Warmup is the longest that a JVM is warmed on a workload.
	Warmup time.Duration `json:"warmupNanos"`
}

// outcome is what was measured of one system.
type outcome struct {
	Title      string    `json:"title"`
	Durability string    `json:"durability"`
	Setup      string    `json:"setup"`
	Began      time.Time `json:"began"`
	Schedule   schedule  `json:"schedule"`
	// Rounds has each row's rounds, by its name.
	Rounds map[string][]round `json:"rounds"`
	// Warmed has the workloads in which a JVM took part, by name.
	Warmed map[string]warmth `json:"warmed,omitempty"`
	// Failure is why measuring ended early.
	Failure string `json:"failure,omitempty"`
}

// round is one measurement. If it has a Failure, it has no Value.
type round struct {
	Value   float64      `json:"value"`
	Failure string       `json:"failure,omitempty"`
	Result  *measurement `json:"result,omitempty"`
}

// trouble describes what went wrong, if anything.
func (r round) trouble() string {
	if r.Result == nil || r.Result.Errors == 0 {
		return r.Failure
	}
	refused := fmt.Sprintf("%d requests failed, the first with: %s", r.Result.Errors, r.Result.FirstError)
	if r.Failure == "" {
		return refused
	}
	return r.Failure + "; " + refused
}

func (o *outcome) incomplete() bool {
	for _, rounds := range o.Rounds {
		if slices.ContainsFunc(rounds, func(r round) bool { return r.Failure != "" }) {
			return true
		}
	}
	return o.Failure != ""
}

// figure summarizes the rounds of a row that gave a value. o may be nil.
func (o *outcome) figure(name string) (spread, bool) {
	var values []float64
	if o != nil {
		for _, r := range o.Rounds[name] {
			if r.Failure == "" {
				values = append(values, r.Value)
			}
		}
	}
	return summarize(values), values != nil
}

// measured returns the names of the systems that have an outcome, keelmq first.
func (r *results) measured() []string {
	others := slices.DeleteFunc(names(systems), func(name string) bool { return name == subject })
	return slices.DeleteFunc(append([]string{subject}, others...), func(name string) bool { return r.Systems[name] == nil })
}

const resultsFile = "results.json"

func load(dir string) (*results, error) {
	path := filepath.Join(dir, resultsFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r := &results{Systems: map[string]*outcome{}}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

func (r *results) save(dir string) error {
	if err := saveJSON(dir, resultsFile, r); err != nil {
		return err
	}
	if err := saveFile(dir, "report.md", r.markdown()); err != nil {
		return err
	}
	return saveFile(dir, "chart.svg", r.chart())
}

func saveJSON[T any](dir, name string, value T) error {
	data, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	return saveFile(dir, name, string(data)+"\n")
}

// saveFile replaces a file whole, so that a run that is cut off keeps the one before.
func saveFile(dir, name, text string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path+".new", []byte(text), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
