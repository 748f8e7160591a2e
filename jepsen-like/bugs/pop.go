package bugs

import "github.com/keelmq/keelmq/jepsen-like/check"

// pop returns a bug for each of POP's promises.
func pop() []Bug {
	bug := func(name, old, changed string, shows check.Kind, faults ...string) Bug {
		return Bug{Name: name, Edits: []Edit{{"broker/popping", old, changed}}, Faults: faults, Workloads: []string{"pop"}, Shows: []check.Kind{shows}}
	}
	return []Bug{
		bug("failover-ends-invisible-times", "max(replica.PopTotals().Clock, 1)", "max(replica.PopTotals().Clock, replica.PopTotals().HiddenUntil, 1)",
			check.TwoHolders, "transfer"),
		bug("acknowledgement-only-hides", "commands.Acknowledge(d)", "commands.Hide(d, fsm.Hiding{Now: p.now(), Until: p.now() + 1000})", check.Returned),
		bug("orderly-group-keeps-no-order", "!r.Ordered && !settings.Orderly", "!r.Ordered", check.Reordered),
		bug("dead-letter-is-dropped", ".DeadLetter(&record, at.Delivery(m), dueBy)", ".Acknowledge(at.Delivery(m))", check.Abandoned),
	}
}
