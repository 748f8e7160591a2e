// Package groups keeps consumer groups and knows which clients are alive: settings, members,
// queue locks, live producers and filter servers.
//
// Invariants:
//   - Settings, members, locks and filter servers are in the log, so a new leader has them.
//     Connections and producers are not: each front announces its own again.
//   - Joins and leaves are submitted under one lock, so the log has them in the order they were decided.
//   - A heartbeat that changes nothing writes nothing.
//   - A member leaves when it unregisters, closes its last connection, falls silent or loses
//     its rights, and never because the leader changed.
//   - A lock is granted and renewed only by a committed entry, and its age is measured without any wall clock.
//
// The methods that only read answer from this replica. A caller that must not get a deposed
// leader's answer passes a barrier first.
package groups

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/namespaces"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/raftlog"
)

// Options is the settings of Groups, and the neighbours that it uses.
type Options struct {
	BrokerName string
	// AutoCreate lets a group's first use create it.
	AutoCreate bool
	// ScanInterval is how often silent clients are looked for, and ClientExpiry how long they may be silent.
	ScanInterval, ClientExpiry time.Duration
	Memory                     admission.Plan
	Disk                       *diskshares.Shares
	Logger                     hclog.Logger

	Rights     *access.Rights
	Topics     *topics.Topics
	Namespaces *namespaces.Owners
	LockClock  *LockClock
	Traffic    *traffic.Counters
}

// Groups serves one leadership.
type Groups struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	opts    Options
	quotas  groupQuotas
	notices housekeeping.Pacer
	// beats numbers the heartbeats, as a clock that is cheap enough for every request.
	beats atomic.Int64

	mu   sync.Mutex
	live *housekeeping.Clients[*Conn]
	// producers is by group and client ID.
	producers map[string]map[string]fsm.Client
	// conflicts is the last warning about each group.
	conflicts map[string]string
}

// New returns the Groups of a leadership, which adopts the members that the log lists. The caller must call Run.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Groups {
	g := &Groups{lead: lead, replica: replica, opts: opts, producers: map[string]map[string]fsm.Client{}, conflicts: map[string]string{}}
	g.quotas = g.newQuotas()
	g.live = housekeeping.NewClients[*Conn](housekeeping.ClientOptions{
		Interval: opts.ScanInterval, Expiry: opts.ClientExpiry, Logger: opts.Logger,
		Evict: g.evict, Barrier: lead.Barrier, Evicted: g.countEviction,
	})
	for _, group := range replica.GroupsWithMembers() {
		for _, id := range replica.MemberIDs(group) {
			g.live.Members.Adopt(consumerKey(group, id))
		}
	}
	for _, addr := range replica.LiveFilterServers() {
		g.live.FilterServers.Adopt(filterServerKey(addr))
	}
	return g
}

// Run does the background work until the leadership ends.
func (g *Groups) Run() {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { g.live.Run(g.lead.Context()) })
	wg.Go(func() { g.nowAndAtEachScan(g.warnOfAllConflicts) })
	// This catches the joins that were on their way when a right was taken, and what an
	// earlier leader left undone. After a failure, the next round tries again.
	wg.Go(func() { g.nowAndAtEachScan(func() { _ = g.EvictRevoked() }) })
}

func (g *Groups) nowAndAtEachScan(job func()) {
	job()
	housekeeping.Every(g.lead.Context(), g.opts.ScanInterval, job)
}

func (g *Groups) countEviction(role housekeeping.Role) {
	evicted := &g.opts.Traffic.Evicted
	switch role {
	case housekeeping.Consumer:
		evicted.Consumers.Add(1)
	case housekeeping.Producer:
		evicted.Producers.Add(1)
	case housekeeping.FilterServer:
		evicted.FilterServers.Add(1)
	}
}

func consumerKey(group, clientID string) housekeeping.Client {
	return housekeeping.Client{Role: housekeeping.Consumer, Group: group, ID: clientID}
}

func producerKey(group, clientID string) housekeeping.Client {
	return housekeeping.Client{Role: housekeeping.Producer, Group: group, ID: clientID}
}

func filterServerKey(addr string) housekeeping.Client {
	return housekeeping.Client{Role: housekeeping.FilterServer, ID: addr}
}
