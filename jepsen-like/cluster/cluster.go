// Package cluster runs a group of real nodes behind proxies, restarts those that stop as a supervisor
// would, and records who leads.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/machine"
	"github.com/keelmq/keelmq/remoting"
)

const watchInterval = 100 * time.Millisecond

// Cluster is one group under test.
type Cluster struct {
	Nodes   []*Node
	Network *Network

	links map[[2]string]string
	group *procs.Group
	rec   *history.Recorder
	stop  context.CancelFunc
	wg    sync.WaitGroup
}

// Start launches the nodes, without waiting for them. It sets opts.Dial. The caller must Close the cluster.
func Start(opts procs.Options, rec *history.Recorder) (*Cluster, error) {
	c := &Cluster{Network: NewNetwork(), links: map[[2]string]string{}, rec: rec}
	var linkErr error
	opts.Dial = func(from, to, addr string) string {
		proxy, err := c.Network.Link(from, to, addr)
		c.links[[2]string{from, to}], linkErr = proxy, errors.Join(linkErr, err)
		return proxy
	}
	group, err := procs.New(opts)
	if err != nil {
		c.Network.Close()
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c.group, c.stop = group, stop
	for _, member := range group.Nodes {
		n := &Node{Node: member, Machine: machine.Machine(member.DataDir), rec: rec}
		member.Env = []string{machine.EnvName + "=" + string(n.Machine)}
		c.Nodes = append(c.Nodes, n)
	}
	if err := errors.Join(linkErr, group.Start()); err != nil {
		c.Close()
		return nil, err
	}
	for _, n := range c.Nodes {
		c.wg.Go(func() { every(ctx, restartDelay, n.supervise) })
		c.wg.Go(func() { every(ctx, watchInterval, func() { c.watch(ctx, n) }) })
	}
	return c, nil
}

// PeerAddr returns the address that one node's --peers gives for another.
func (c *Cluster) PeerAddr(from, to *Node) string {
	return cmp.Or(c.links[[2]string{from.Name, to.Name}], to.PeerAddr)
}

func every(ctx context.Context, interval time.Duration, do func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
			do()
		}
	}
}

func (c *Cluster) watch(ctx context.Context, n *Node) {
	status, err := n.Status(ctx)
	if err != nil || status.Role != remoting.RoleLeader {
		return
	}
	c.rec.With(func(h *history.History) {
		if !slices.ContainsFunc(h.Leaders, func(l history.Leader) bool { return l.Node == n.Name && l.Term == status.Term }) {
			h.Leaders = append(h.Leaders, history.Leader{At: c.rec.Now(), Node: n.Name, Term: status.Term})
		}
	})
}

// Leader returns the node that was seen leading in the highest term, alive or not.
func (c *Cluster) Leader() *Node {
	var latest history.Leader
	c.rec.With(func(h *history.History) {
		for _, l := range h.Leaders {
			if l.Term >= latest.Term {
				latest = l
			}
		}
	})
	return c.Nodes[max(0, slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == latest.Node }))]
}

// Whole reports whether every node is a ready voter, in its own view and in that of their common leader.
func (c *Cluster) Whole(ctx context.Context) bool {
	statuses := c.statuses(ctx)
	for _, s := range statuses {
		voters := slices.DeleteFunc(s.Members, func(m remoting.MemberStatus) bool { return !m.Voter })
		if !s.Ready || s.Term != statuses[0].Term || len(voters) != len(c.Nodes) {
			return false
		}
	}
	return true
}

// Level reports whether all nodes have applied the same entries, and no majority holds another.
// A leader with a slow disk could apply such an entry even after it is cut off.
func (c *Cluster) Level(ctx context.Context) bool {
	statuses, holdMore := c.statuses(ctx), 0
	for _, s := range statuses {
		if s.AppliedIndex == 0 || s.AppliedIndex != statuses[0].AppliedIndex {
			return false
		}
		if s.LastIndex > s.AppliedIndex {
			holdMore++
		}
	}
	return holdMore <= len(statuses)/2
}

// statuses gives the zero status for a node that does not answer.
func (c *Cluster) statuses(ctx context.Context) []remoting.NodeStatus {
	statuses := make([]remoting.NodeStatus, len(c.Nodes))
	var wg sync.WaitGroup
	for i, n := range c.Nodes {
		wg.Go(func() { statuses[i], _ = n.Status(ctx) })
	}
	wg.Wait()
	return statuses
}

// Between returns rules like the given one for both directions between each of some nodes and each of others.
func Between(some, others []*Node, like Rule) (rules []Rule) {
	for _, a := range some {
		for _, b := range others {
			like.From, like.To = a.Name, b.Name
			rules = append(rules, like)
			like.From, like.To = b.Name, a.Name
			rules = append(rules, like)
		}
	}
	return rules
}

// StopLevel stops all nodes cleanly at the same entry, if they are level, and reports whether it did.
// It cuts every link first, since a handover would add entries that only some of them get.
func (c *Cluster) StopLevel(ctx context.Context) bool {
	if !c.Level(ctx) {
		return false
	}
	lift := c.Network.Impose(Between(c.Nodes, c.Nodes, Rule{Cut: true})...)
	// A leader would spend seconds on that handover, so it is given time to step down.
	leads := func(s remoting.NodeStatus) bool { return s.Role == remoting.RoleLeader }
	for tries := 0; tries < 30 && slices.ContainsFunc(c.statuses(ctx), leads); tries++ {
		time.Sleep(watchInterval)
	}
	if !c.Level(ctx) {
		lift()
		return false
	}
	Each(c.Nodes, func(n *Node) { n.Terminate(ctx) })
	return true
}

// Each runs do on all the nodes at once.
func Each(nodes []*Node, do func(*Node)) {
	var wg sync.WaitGroup
	for _, n := range nodes {
		wg.Go(func() { do(n) })
	}
	wg.Wait()
}

// Close kills the nodes and leaves their files.
func (c *Cluster) Close() {
	c.stop()
	c.wg.Wait()
	c.group.Close()
	c.Network.Close()
}
