package main

import (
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
	if r.Rate > 0 {
		p.printf("Delivery is measured at %s messages a second, %s.\n", humanize.Comma(int64(r.Rate)), r.RateSource)
	}
	r.writeFigures(&p)
	r.writeTargets(&p)

	p.table("The disk", "One writer, appending", "Median (range)")
	p.row("1 KiB and fsync, µs", summarize(r.Disk.FsyncMicros).String())
	p.row("8 MiB and fsync, MiB/s, which three replicas share", summarize(r.Disk.MiBPerSecond).String())

	p.table("Systems", "System", "An acknowledgement means", "Setup", "Rounds")
	for _, name := range r.measured() {
		o := r.Systems[name]
		p.row(o.Title, o.Durability, o.Setup, fmt.Sprintf("%d of %s", o.Schedule.Rounds, o.Schedule.Round))
	}
	r.writeTroubles(&p)
	return p.String()
}

func (r *results) writeFigures(p *page) {
	columns := []string{"Median (range)"}
	for _, name := range r.measured() {
		columns = append(columns, r.Systems[name].Title)
	}
	p.table("Figures", columns...)
	for _, row := range r.rows() {
		cells := []string{row.title + ", " + row.unit}
		for _, name := range r.measured() {
			cells = append(cells, r.Systems[name].cell(row))
		}
		p.row(cells...)
	}
}

// rows returns those that were tried on any system.
func (r *results) rows() []row {
	return slices.DeleteFunc(rows(), func(row row) bool {
		return !slices.ContainsFunc(r.measured(), func(name string) bool { return r.Systems[name].Rounds[row.name] != nil })
	})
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

func (r *results) writeTargets(p *page) {
	p.table("Ratios", "Workload", "Peer", "keelmq ÷ peer", "Must reach", "Goal")
	for _, row := range r.rows() {
		own, measured := r.Systems[subject].figure(row.name)
		for _, t := range row.targets {
			peer, figure := r.best(row, t.against)
			against, ratio := strings.Join(t.against, ", "), "not measured"
			if peer != nil {
				against = peer.Title
			}
			known := measured && peer != nil
			if known {
				ratio = own.over(figure).String()
			}
			judge := func(bound float64) string {
				text := "≥ " + number(bound)
				if row.lowerIsBetter {
					text = "≤ " + number(bound)
				}
				switch {
				case bound == 0:
					return "–"
				case known:
					return text + ": " + row.verdict(own.over(figure), bound)
				}
				return text
			}
			p.row(row.title, against, ratio, judge(t.must), judge(t.goal))
		}
	}
	p.printf("\nA ratio divides medians, and its range is that of any round over any other. DLedger is the better release in each row.\n")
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
