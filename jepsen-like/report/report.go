// Package report presents a chaos run: as a one-line verdict, and as one HTML page that needs no other file.
package report

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/check"
	"github.com/keelmq/keelmq/jepsen-like/history"
)

// shownOfEachKind bounds the page. One lost segment is hundreds of anomalies.
const shownOfEachKind = 200

// Run is a run and its judgement.
type Run struct {
	*history.History
	Seed      uint64
	Nodes     int
	Program   string
	Workloads []string
	Anomalies []check.Anomaly
	// Path is where Write puts the page.
	Path string
}

// Findings counts the anomalies by kind, in words.
func (r *Run) Findings() string {
	var parts []string
	for _, group := range r.AnomalyGroups() {
		parts = append(parts, fmt.Sprintf("%d %s", group.Count, group.Kind))
	}
	if parts == nil {
		return "no anomaly"
	}
	return strings.Join(parts, ", ")
}

// Verdict is one line that starts with PASS or FAIL.
func (r *Run) Verdict() string {
	word := "PASS"
	if len(r.Anomalies) > 0 {
		word = "FAIL"
	}
	return fmt.Sprintf("%s seed %d: %s; %d nodes, %d faults, %d leaders, %d operations; %s",
		word, r.Seed, r.Findings(), r.Nodes, len(r.Faults), len(r.Leaders), len(r.Ops), r.Path)
}

// AnomalyGroup is the anomalies of one kind.
type AnomalyGroup struct {
	Kind  check.Kind
	Count int
	Shown []check.Anomaly
}

// AnomalyGroups sorts the anomalies by kind.
func (r *Run) AnomalyGroups() (groups []AnomalyGroup) {
	byKind := map[check.Kind][]check.Anomaly{}
	for _, a := range r.Anomalies {
		byKind[a.Kind] = append(byKind[a.Kind], a)
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		all := byKind[kind]
		groups = append(groups, AnomalyGroup{kind, len(all), all[:min(len(all), shownOfEachKind)]})
	}
	return groups
}

// Tally sums up one kind of operation. Latencies are those of its successes.
type Tally struct {
	Kind                history.Kind
	OK, Failed, Unknown int
	P50, P99, Max       time.Duration
}

// Tallies has a row for each kind of operation that occurred.
func (r *Run) Tallies() (tallies []Tally) {
	counts, latencies := map[history.Kind]map[history.Outcome]int{}, map[history.Kind][]time.Duration{}
	for _, op := range r.Ops {
		if counts[op.Kind] == nil {
			counts[op.Kind] = map[history.Outcome]int{}
		}
		if counts[op.Kind][op.Outcome]++; op.Outcome == history.OK {
			latencies[op.Kind] = append(latencies[op.Kind], op.End-op.Start)
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		t := Tally{Kind: kind, OK: counts[kind][history.OK], Failed: counts[kind][history.Failed], Unknown: counts[kind][history.Unknown]}
		if sorted := slices.Sorted(slices.Values(latencies[kind])); len(sorted) > 0 {
			t.P50, t.P99, t.Max = sorted[len(sorted)/2], sorted[len(sorted)*99/100], sorted[len(sorted)-1]
		}
		tallies = append(tallies, t)
	}
	return tallies
}

// Recovery is a fault and what it cost senders.
type Recovery struct {
	history.Fault
	// Outage is the longest time without an acknowledged send that overlaps the fault.
	Outage time.Duration
	// Resumed is the time from healing to the next acknowledgement, or negative if none came.
	Resumed time.Duration
}

// Recoveries has a row for each fault, in order of start.
func (r *Run) Recoveries() (rows []Recovery) {
	var acks []time.Duration
	for op := range r.Of(history.Send) {
		if op.Outcome == history.OK {
			acks = append(acks, op.End)
		}
	}
	for _, f := range r.Faults {
		row := Recovery{Fault: f, Resumed: -1}
		first, _ := slices.BinarySearch(acks, f.Start)
		last, _ := slices.BinarySearch(acks, f.End)
		if last < len(acks) {
			row.Resumed = acks[last] - f.End
		}
		for i := max(first, 1); i <= last && i < len(acks); i++ {
			row.Outage = max(row.Outage, acks[i]-acks[i-1])
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b Recovery) int { return int(a.Start - b.Start) })
	return rows
}

//go:embed report.html
var source string

var page = template.Must(template.New("report").Funcs(template.FuncMap{
	"seconds": func(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) },
	"ms":      func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) },
	"minus":   func(a, b time.Duration) time.Duration { return a - b },
	"join":    strings.Join,
	"json": func(op *history.Op) (string, error) {
		line, err := json.Marshal(op)
		return string(line), err
	},
}).Parse(source))

// Write writes the page to r.Path.
func (r *Run) Write() error {
	var out bytes.Buffer
	if err := page.Execute(&out, r); err != nil {
		return err
	}
	return os.WriteFile(r.Path, out.Bytes(), 0o644)
}
