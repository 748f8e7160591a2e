package broker

import (
	"context"
	"sync"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/accounts"
	"github.com/keelmq/keelmq/broker/cluster"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/monitoring"
	"github.com/keelmq/keelmq/broker/namespaces"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/broker/retention"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/transactions"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/repair"
	"github.com/keelmq/keelmq/raftlog"
)

// Leader is the subjects that last for one leadership.
type Leader struct {
	Producing    *producing.Producing
	Transactions *transactions.Transactions
	Namespaces   *namespaces.Owners
	Groups       *groups.Groups
	Consuming    *consuming.Consuming
	Popping      *popping.Popping
	Topics       *topics.Topics
	Pending      *pending.Pending
	Timers       *timers.Timers
	Monitoring   *monitoring.Reports
	Accounts     *accounts.Accounts
	Cluster      *cluster.Cluster

	// jobs is the background work. Each returns when the leadership ends.
	jobs []func()
}

// newLeader must not wait for the log.
func (b *Broker) newLeader(lead *raftlog.Leadership) *Leader {
	opts, replica, plan := b.opts, b.group.Replica(), admission.PlanFor(b.opts.Memory)
	peerCopy := func(location fsm.Location, isWhole func([]byte) bool) ([]byte, bool) {
		return repair.PeerCopy(b.group.Member(), replica, location, isWhole)
	}
	l, disk := &Leader{}, diskshares.New(lead, replica, opts.Logger)
	l.Topics = topics.New(lead, replica, topics.Options{ClusterName: opts.ClusterName, BrokerName: opts.BrokerName, Memory: plan.Topics, Logger: opts.Logger})
	l.Namespaces = namespaces.New(lead, replica, l.Topics.IsSystem)
	l.Groups = groups.New(lead, replica, groups.Options{
		BrokerName: opts.BrokerName, AutoCreate: opts.AutoCreateGroups, ScanInterval: opts.ScanInterval, ClientExpiry: opts.ClientExpiry,
		Memory: plan, Logger: opts.Logger, Rights: b.Rights, Topics: l.Topics, Namespaces: l.Namespaces, LockClock: b.lockClock, Disk: disk, Traffic: b.Traffic,
	})
	l.Consuming = consuming.New(lead, replica, consuming.Options{
		Groups: l.Groups, Namespaces: l.Namespaces, Disk: disk, Traffic: b.Traffic, Logger: opts.Logger,
		RetryKept: func(at fsm.GroupQueue) error { return l.Popping.RetryKept(at) },
	})
	l.Pending = pending.New(lead, replica, peerCopy, pending.Options{Memory: plan.Pending, Disk: disk, Logger: opts.Logger})
	l.Timers = timers.New(lead, replica, l.Pending, timers.Options{DelayLevels: opts.DelayLevels, Now: b.group.Now})
	l.Producing = producing.New(lead, replica, producing.Options{
		ClusterName: opts.ClusterName, MaxMessageSize: opts.MaxMessageSize, AutoCreateTopics: opts.AutoCreateTopics, AutoCreateGroups: opts.AutoCreateGroups,
		Now: b.group.Now, ByPosition: l.Consuming.ByPosition, Memory: b.sendMemory, Disk: disk,
		Topics: l.Topics, Groups: l.Groups, Namespaces: l.Namespaces, Pending: l.Pending, Timers: l.Timers, Traffic: b.Traffic,
	})
	l.Transactions = transactions.New(lead, replica, transactions.Options{
		Timeout: opts.TransactionTimeout, CheckInterval: opts.TransactionCheckInterval, CheckMax: opts.TransactionCheckMax,
		Now: b.group.Now, Logger: opts.Logger, Groups: l.Groups, Pending: l.Pending, Timers: l.Timers,
	})
	l.Popping = popping.New(lead, replica, popping.Options{
		BrokerName: opts.BrokerName, MaxInFlight: opts.MaxInFlight, Memory: plan.InFlight, RenewalGrace: opts.RenewalGrace, Retention: opts.Retention,
		System: b.Rights.Of(&acl.Caller{Role: acl.Admin}, 0), Logger: opts.Logger,
		Groups: l.Groups, Namespaces: l.Namespaces, Pending: l.Pending, Producing: l.Producing, Traffic: b.Traffic,
	})
	expiry := retention.New(lead, replica, l.Pending, retention.Options{
		Age: opts.Retention, Size: opts.RetentionSize, Logger: opts.Logger, CarryInFlight: l.Popping.CarryForward,
	})
	l.Monitoring = b.monitor.Reports(l.Groups, l.Pending)
	l.Accounts = accounts.New(lead, replica, accounts.Options{
		BuiltInAdmin: b.gate.Admin.AccessKey, AllowAnonymous: b.gate.AllowAnonymous, EvictRevoked: l.Groups.EvictRevoked, Logger: opts.Logger,
	})
	l.Cluster = cluster.New(lead)
	l.jobs = append(l.jobs, l.Groups.Run, l.Pending.Tidy, l.Pending.Adopt, l.Timers.Run, l.Transactions.Run, l.Popping.Run, expiry.Run, disk.Run)
	return l
}

// Connect returns what the subjects keep about one client's connection. ctx must end with that, and with the leadership.
func (l *Leader) Connect(
	ctx context.Context, client groups.Client, limits *admission.Client, notes *admission.Allowance,
) (*groups.Conn, *consuming.Reader, *popping.Consumer) {
	conn := l.Groups.Connect(limits.ID(), client, notes)
	reader := l.Consuming.Reader(ctx, conn, limits)
	return conn, reader, l.Popping.Consumer(reader, limits)
}

func (l *Leader) run() {
	l.Topics.CreateSystemTopics()
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, job := range l.jobs {
		wg.Go(job)
	}
}
