package main

import (
	"fmt"
	"slices"
)

// cell names a figure: a row of one system.
type cell struct{ system, row string }

// target bounds one of keelmq's figures, divided by the best of some others. A bound of 0 is none.
type target struct {
	own        cell
	against    []cell
	must, goal float64
}

// beside is a target against the same row of other systems.
func beside(own cell, must, goal float64, rivals ...string) target {
	t := target{own: own, must: must, goal: goal}
	for _, name := range rivals {
		t.against = append(t.against, cell{name, own.row})
	}
	return t
}

func of(row string) cell { return cell{subject, row} }

// dledger has the release that has been the faster one first, as -targets measures only the first rival.
var dledger = []string{"dledger-4", "dledger-5"}

// mainTargets are those that -targets measures.
var mainTargets = []target{
	{of("p50-16-2ms"), []cell{of("lone-2ms")}, 1.2, 1.05},
	{of("p50-16-10ms"), []cell{of("lone-10ms")}, 1.2, 1.05},
	beside(of("send-16-2ms"), 1.25, 1.4, "jetstream-fsync"),
	beside(of("send-2ms"), 2, 2.5, "jetstream-fsync"),
	beside(of("send-2ms"), 1, 1.3, "jetstream"),
	beside(of("send-2ms"), 5, 6, dledger...),
	beside(of("send-1KiB"), 1.25, 1.6, "released"),
	beside(of("send-1KiB-cpu"), 0.75, 0.5, "released"),
	beside(of("send-1KiB"), 5.5, 7, dledger...),
	beside(of("send-1KiB"), 3, 4, "jetstream-fsync"),
	beside(of("send-1KiB"), 1.5, 2, "jetstream"),
	beside(of("lone"), 1, 0, "released"),
	beside(of("lone"), 0, 1.3, "jetstream"),
	beside(of("read-1MiB"), 1, 1.5, "kafka", "kafka-fsync"),
	beside(cell{"keelmq-tls", "send-1KiB"}, 0.85, 0.9, subject),
	beside(cell{"keelmq-tls", "read"}, 0.75, 0.85, subject),
	beside(cell{"keelmq-grpc", "grpc-send"}, 3, 0, "proxy"),
	beside(cell{"keelmq-grpc", "grpc-receive"}, 3, 0, "proxy"),
	beside(cell{"keelmq-grpc", "grpc-delivery"}, 0.5, 0, "proxy"),
}

var furtherTargets = []target{
	beside(of("send-128B"), 3, 5, dledger...),
	beside(of("send-64KiB"), 3, 5, dledger...),
	beside(of("connections"), 2, 3, dledger...),
	beside(of("connections"), 1.5, 2, "jetstream-fsync"),
	beside(of("batch"), 4, 6, dledger...),
	beside(of("batch"), 1, 2, "kafka-fsync"),
	beside(of("sdk"), 4, 6, dledger...),
	beside(of("sdk"), 1, 2, "kafka-fsync"),
	beside(of("lone"), 1./2, 1./3, dledger...),
	beside(of("lone"), 1, 1./2, "jetstream-fsync"),
	beside(of("delivery"), 1./2, 1./4, dledger...),
	beside(of("read"), 1.5, 2, dledger...),
	beside(of("java"), 2, 3, dledger...),
	beside(of("memory"), 0.1, 0, dledger...),
	beside(of("startup"), 0.1, 0, dledger...),
}

// neededForTargets reports whether a main target has a figure from this workload on this system.
func neededForTargets(s system, w workload) bool {
	return slices.ContainsFunc(mainTargets, func(t target) bool {
		return slices.ContainsFunc(w.rows(), func(r row) bool {
			figure := cell{s.name, r.name}
			return figure == t.own || figure == t.against[0]
		})
	})
}

func rowNamed(name string) row {
	all := rows()
	return all[slices.Index(names(all), name)]
}

// title is that of a system, measured or not.
func (r *results) title(name string) string {
	if o := r.Systems[name]; o != nil {
		return o.Title
	}
	return systems[slices.Index(names(systems), name)].title
}

// judge returns a target's line in the report, and whether both of its figures are known.
func (r *results) judge(t target) (line []string, known bool) {
	row := rowNamed(t.own.row)
	own, measured := r.Systems[t.own.system].figure(row.name)
	rival, figure, found := r.best(row.quantity, t.against)
	known = measured && found

	title, against, ratio := row.title, r.title(rival.system), "not measured"
	if t.own.system != subject {
		title = r.title(t.own.system) + ": " + title
	}
	if rival.row != row.name {
		against = rowNamed(rival.row).title
	}
	if known {
		ratio = own.over(figure).String()
	}
	bound := func(value float64) string {
		text := "≥ " + number(value)
		if row.lowerIsBetter {
			text = "≤ " + number(value)
		}
		switch {
		case value == 0:
			return "–"
		case known:
			return fmt.Sprintf("%s: %s", text, row.verdict(own.over(figure), value))
		}
		return text
	}
	return []string{title, against, ratio, bound(t.must), bound(t.goal)}, known
}
