package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/acl"
)

func (n *Node) newGate() *acl.Gate {
	return acl.NewGate(acl.GateOptions{
		Admin: n.opts.Admin, AllowAnonymous: n.opts.AllowAnonymous,
		Accounts: n.group.Replica().Accounts, CatchUp: n.group.CatchUp, Standing: n.standing, Warn: n.opts.Logger.Warn,
	})
}

func (n *Node) standing() acl.Standing {
	switch same, answered := n.group.CompareAccounts(); {
	case !answered:
		return acl.Leaderless
	case !same:
		return acl.Behind
	}
	return acl.Current
}

// HasCaughtUp reports whether the node has been ready since it started. Until then
// there may be accounts that it has not heard of.
func (n *Node) HasCaughtUp() bool { return n.caughtUp.Load() || n.group.View().Ready }

func (n *Node) refusals() prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "keelmq_refused_requests_total", Help: "Requests that this node refused for want of a signature or a right.",
	}, func() float64 { return float64(n.gate.Refusals()) })
}
