// Package broker holds the broker's options, and wires its subjects together. The rules
// are in the subpackages, one for each subject. They know no wire protocol: a front
// decodes a request, calls a subject with the request's principal, and encodes the result.
//
// Invariants of every subject:
//   - It checks the principal's rights itself, and its refusals are *message.Error.
//   - It reports a write as done only after the commit. raftlog.ErrNotProposed means that
//     nothing was stored, and raftlog.ErrUnknownOutcome that something may have been.
//   - All that a new leader needs is in the replica. A Leader keeps only connections and clocks.
package broker

import (
	"cmp"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/backup"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/monitoring"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// Broker is the subjects that last as long as the node, whether or not it leads.
type Broker struct {
	Rights  *access.Rights
	Traffic *traffic.Counters
	Backup  *backup.Source

	// opts.Memory is never zero here.
	opts       Options
	group      *raftlog.Group
	gate       *acl.Gate
	monitor    *monitoring.Monitor
	lockClock  *groups.LockClock
	sendMemory *producing.Memory
	leaders    raftlog.PerLeadership[*Leader]
}

// New returns the broker of a group's member. The caller must call Run.
func New(group *raftlog.Group, gate *acl.Gate, opts Options) *Broker {
	opts.Memory = cmp.Or(opts.Memory, memory.Limit())
	b := &Broker{opts: opts, group: group, gate: gate}
	b.Rights = access.New(gate, group.Replica(), opts.ClusterName)
	b.Traffic = traffic.New(opts.Memory)
	b.lockClock = groups.NewLockClock(group.Replica(), opts.LockLifetime)
	b.monitor = monitoring.New(monitoring.Options{
		Replica: group.Replica(), Traffic: b.Traffic, Now: group.Now, AutoCreateGroups: opts.AutoCreateGroups,
		IsSystemTopic: func(name string) bool { return message.IsSystemTopic(name, opts.ClusterName, opts.BrokerName) },
		Charts:        admission.PlanFor(opts.Memory).Charts, Logger: opts.Logger,
	})
	b.Backup = backup.New(group.Replica(), group.GroupID)
	b.sendMemory = producing.NewMemory(admission.PlanFor(opts.Memory))
	b.leaders.New = b.newLeader
	return b
}

// Options returns the settings in force.
func (b *Broker) Options() Options { return b.opts }

// Leader returns the subjects of one of this node's leaderships.
func (b *Broker) Leader(lead *raftlog.Leadership) *Leader { return b.leaders.Get(lead) }

// Collector returns the broker's metrics.
func (b *Broker) Collector() prometheus.Collector {
	return b.monitor.Collector(func() *monitoring.Reports {
		if lead := b.group.View().Leadership; lead != nil {
			return b.Leader(lead).Monitoring
		}
		return nil
	})
}

// Run does the subjects' background work until the group stops.
func (b *Broker) Run() {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { b.lockClock.Run(b.group.Done()) })
	wg.Go(func() { b.monitor.Run(b.group.Done()) })
	b.group.Lead(func(lead *raftlog.Leadership) { b.Leader(lead).run() })
}
