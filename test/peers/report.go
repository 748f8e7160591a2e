package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// number has three significant digits.
func number(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	if math.Abs(rounded) < 1000 {
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return humanize.Commaf(rounded)
}

func (s spread) String() string {
	if s.low == s.high {
		return number(s.median)
	}
	return fmt.Sprintf("%s (%s–%s)", number(s.median), number(s.low), number(s.high))
}

// page is Markdown being written.
type page struct{ strings.Builder }

func (p *page) printf(format string, args ...any) { fmt.Fprintf(p, format, args...) }

func (p *page) row(cells ...string) { p.printf("| %s |\n", strings.Join(cells, " | ")) }

func (p *page) table(heading string, columns ...string) {
	p.printf("\n## %s\n\n", heading)
	p.row(columns...)
	p.printf("%s|\n", strings.Repeat("|---", len(columns)))
}

// code keeps another program's message on one line, as text.
func code(message string) string {
	return "`" + strings.Join(strings.Fields(strings.ReplaceAll(message, "`", "'")), " ") + "`"
}

func (r *results) markdown() string {
	var p page
	p.printf("# Three replicas on one machine\n\n%s.\n\n%s\n", r.Machine, method)
	if r.Rate > 0 && r.tried(rowNamed("delivery")) {
		p.printf("Delivery is measured at %s messages a second, %s.\n", humanize.Comma(int64(r.Rate)), r.RateSource)
	}
	if r.tried(rowNamed("grpc-delivery")) {
		p.printf("Delivery over gRPC is measured at %s messages a second.\n", humanize.Comma(int64(r.GRPCRate)))
	}
	r.writeTargets(&p)
	r.writeFigures(&p, "On loopback", rowsWhere(func(w workload) bool { return w.roundTrip == 0 && !w.grpc }))
	r.writeFigures(&p, "Across zones", rowsWhere(func(w workload) bool { return w.roundTrip > 0 }))
	r.writeFigures(&p, "Over gRPC", rowsWhere(func(w workload) bool { return w.grpc }))
	r.writeFigures(&p, "Memory and start", footprint)

	p.table("The disk", "One writer, appending", "Median (range)")
	p.row("1 KiB and fsync, µs", summarize(r.Disk.FsyncMicros).String())
	p.row("8 MiB and fsync, MiB/s, which three replicas share", summarize(r.Disk.MiBPerSecond).String())

	p.table("Systems", "System", "An acknowledgement means", "Setup", "Rounds", "Warmed for")
	for _, name := range r.measured() {
		o := r.Systems[name]
		p.row(o.Title, o.Durability, o.Setup, fmt.Sprintf("%d of %s", o.Schedule.Rounds, o.Schedule.Round), o.warming())
	}
	r.writeTroubles(&p)
	return p.String()
}

func rowsWhere(chosen func(workload) bool) []row {
	return rowsOf(slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !chosen(w) }))
}

// writeFigures writes a table of those rows and systems that were tried together.
func (r *results) writeFigures(p *page, heading string, of []row) {
	columns := []string{"Median (range)"}
	var shown []*outcome
	for _, name := range r.measured() {
		if o := r.Systems[name]; slices.ContainsFunc(of, o.tried) {
			columns, shown = append(columns, o.Title), append(shown, o)
		}
	}
	if shown == nil {
		return
	}
	p.table(heading, columns...)
	for _, row := range of {
		if !r.tried(row) {
			continue
		}
		cells := []string{row.title + ", " + row.unit}
		for _, o := range shown {
			cells = append(cells, o.cell(row))
		}
		p.row(cells...)
	}
}

func (r *results) tried(of row) bool {
	return slices.ContainsFunc(r.measured(), func(name string) bool { return r.Systems[name].tried(of) })
}

func (o *outcome) tried(of row) bool { return o.Rounds[of.name] != nil }

// warming says how long each workload with a JVM was warmed.
func (o *outcome) warming() string {
	var each []string
	for _, w := range workloads {
		if warmed, ok := o.Warmed[w.name]; ok {
			each = append(each, w.name+" "+warmed.String())
		}
	}
	return cmp.Or(strings.Join(each, "; "), "–")
}

func (o *outcome) cell(of row) string {
	figure, ok := o.figure(of.name)
	troubled := slices.ContainsFunc(o.Rounds[of.name], func(r round) bool { return r.trouble() != "" })
	switch {
	case ok && troubled:
		return figure.String() + " †"
	case ok:
		return figure.String()
	case troubled || o.Failure != "":
		return "none †"
	}
	return "–"
}

// writeTargets lists every main target, and those of the others that were measured.
func (r *results) writeTargets(p *page) {
	p.table("Targets", "Workload", "Against", "Ratio (range)", "Must reach", "Goal")
	for _, t := range mainTargets {
		line, _ := r.judge(t)
		p.row(line...)
	}
	for _, t := range furtherTargets {
		if line, known := r.judge(t); known {
			p.row(line...)
		}
	}
	p.printf("\nA ratio divides medians, and its range is that of any round over any other. DLedger and Kafka are each the best of those measured.\n")
}

func (r *results) writeTroubles(p *page) {
	var lines []string
	for _, name := range r.measured() {
		o := r.Systems[name]
		if o.Failure != "" {
			lines = append(lines, fmt.Sprintf("- %s was not measured to the end: %s\n", o.Title, code(o.Failure)))
		}
		for _, row := range rows() {
			for i, round := range o.Rounds[row.name] {
				if trouble := round.trouble(); trouble != "" {
					lines = append(lines, fmt.Sprintf("- %s, %s, round %d: %s\n", o.Title, row.name, i+1, code(trouble)))
				}
			}
		}
	}
	if lines != nil {
		p.printf("\n## † Errors\n\n%s", strings.Join(lines, ""))
	}
}
