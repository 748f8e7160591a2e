// Package popping hands a topic's messages to a group's consumers one by one, in the way that
// RocketMQ calls POP: a message is hidden for a time, and returns unless it is acknowledged.
// A receive is in receive.go, from its arrival to its reply, and plan.go chooses its messages.
//
// Invariants:
//   - A message is handed out only after its delivery is committed, and Commit decides who gets it.
//   - Cursors, invisible times, attempts and holders are in the log, so a handle works under every leader.
//   - Invisible times are on the POP clock (see fsm/pop.go), which no wall clock or failover hurries.
//   - A message leaves flight by an acknowledgement, as a dead letter or by a reset. Retention keeps a copy.
//   - Renewal writes once for a message, and only after its consumer is known to have it: see renewal.go.
package popping

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/namespaces"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/broker/quotas"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	// The clock is logged at each busyTick while a message is hidden, and at each idleTick while
	// any is in flight. That is the most by which a failover lengthens an invisible time.
	busyTick, idleTick = 500 * time.Millisecond, time.Minute
	sweepInterval      = 250 * time.Millisecond
)

// Options is the settings of Popping, and the neighbours that it uses.
type Options struct {
	BrokerName string
	// MaxInFlight bounds one group's messages in flight, and Memory the bytes of all groups'.
	MaxInFlight, Memory int64
	// RenewalGrace is how long a consumer may be silent before its messages are no longer renewed.
	RenewalGrace time.Duration
	// Retention is how long messages are kept.
	Retention time.Duration
	// System is who creates a dead letter topic when no request is the cause.
	System access.Principal
	Logger hclog.Logger

	Groups     *groups.Groups
	Namespaces *namespaces.Owners
	Pending    *pending.Pending
	Producing  *producing.Producing
	Traffic    *traffic.Counters
}

// Popping serves one leadership.
type Popping struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	opts    Options
	quota   *quotas.Quota
	// The POP clock read clockAtStart at started.
	clockAtStart int64
	started      time.Time
	receipts     atomic.Uint32

	lines   lines
	holders holders
	// lastAttempts has, as its keys, each fsm.GroupQueue in which a dead letter may fall due.
	lastAttempts sync.Map
	// complaints thins out the log lines that every request can cause.
	complaints rate.Sometimes
}

// New returns the Popping of a leadership. The caller must call Run.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Popping {
	p := &Popping{
		lead: lead, replica: replica, opts: opts, clockAtStart: max(replica.PopTotals().Clock, 1), started: time.Now(),
		complaints: rate.Sometimes{First: 100, Interval: time.Second},
	}
	p.quota, p.lines.byTopic, p.holders.byID = p.newQuota(), map[groupTopic]*line{}, map[uint64]*holder{}
	p.receipts.Store(rand.Uint32())
	p.adopt()
	return p
}

// adopt takes over what earlier leaders have handed out.
func (p *Popping) adopt() {
	if p.replica.PopTotals().InFlight == 0 {
		return
	}
	for flight := range p.replica.Flights() {
		p.lastAttempts.Store(flight.GroupQueue, nil)
		p.adoptHolders(flight)
	}
}

// Run does the background work until the leadership ends.
func (p *Popping) Run() {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx := p.lead.Context()
	wg.Go(func() { housekeeping.Every(ctx, renewalDelay, p.renewConfirmed) })
	wg.Go(func() { housekeeping.Every(ctx, sweepInterval, p.releaseSilent) })
	wg.Go(func() { housekeeping.Every(ctx, sweepInterval, p.sweepDeadLetters) })
	wg.Go(func() { housekeeping.Every(ctx, sweepInterval, p.logClock) })
}

// now reads the POP clock.
func (p *Popping) now() int64 { return p.clockAtStart + time.Since(p.started).Milliseconds() }

// after returns the first reading of the clock by which d has surely passed since now.
func after(now int64, d time.Duration) int64 {
	if d == 0 {
		return now
	}
	return now + (d + 2*time.Millisecond - 1).Milliseconds()
}

func (p *Popping) logClock() {
	totals, now, tick := p.replica.PopTotals(), p.now(), idleTick
	if totals.Clock < totals.HiddenUntil {
		tick = busyTick
	}
	if totals.InFlight > 0 && now-totals.Clock >= tick.Milliseconds() {
		_ = p.lead.Change(fsm.AdvancePopClock{Now: now}) // without it, messages only stay hidden longer
	}
}

func (p *Popping) complain(what string, at fsm.GroupQueue, err error) {
	p.complaints.Do(func() {
		p.opts.Logger.Error(what, "group", at.Group, "topic", at.Topic, "queue", at.Queue, "error", err)
	})
}
