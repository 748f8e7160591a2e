// Package brokertest runs a broker without sockets, for the tests of its subjects: a Raft
// group of one member, in a temporary folder.
package brokertest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// patience bounds each wait, on a machine that may be overloaded.
const patience = 30 * time.Second

// Broker is a running broker that leads. The subjects are the fields of Broker and Leader.
type Broker struct {
	*broker.Broker
	*broker.Leader
	Group   *raftlog.Group
	Lead    *raftlog.Leadership
	Replica *fsm.Replica
	Gate    *acl.Gate
	// Admin may do everything.
	Admin access.Principal

	t    testing.TB
	dir  string
	fs   store.FS
	opts broker.Options
	stop func()
}

// Start runs a broker until the test ends. Each change is applied to the default options.
func Start(t testing.TB, changes ...func(*broker.Options)) *Broker {
	t.Helper()
	b := &Broker{t: t, dir: t.TempDir(), fs: store.OS{}, opts: broker.DefaultOptions()}
	b.opts.SegmentSize = 1 << 20
	for _, change := range changes {
		change(&b.opts)
	}
	b.start()
	return b
}

// Restart stops the broker and starts it on the same data, which makes a new leadership.
// Principals from before must be made again.
func (b *Broker) Restart() {
	b.t.Helper()
	b.stop()
	b.start()
}

// LimitDisk restarts the broker on a disk of that size. The reserve takes some of it.
func (b *Broker) LimitDisk(size int64) {
	b.t.Helper()
	b.stop()
	require.NoError(b.t, os.RemoveAll(filepath.Join(b.dir, store.ReserveName)))
	small := faultfs.New()
	small.Limit(b.dir, size)
	b.fs = small
	b.start()
}

func (b *Broker) start() {
	group, err := raftlog.Open(raftlog.Options{
		Name: "n0", Dir: b.dir, FS: b.fs, Label: "test",
		LeaderIdle: 300 * time.Millisecond, DiskStall: patience, DiskTimeout: 2 * patience,
		SegmentSize: b.opts.SegmentSize, Clock: b.opts.Clock, Logger: b.opts.Logger,
	})
	require.NoError(b.t, err)
	b.Group, b.Replica = group, group.Replica()
	admin := acl.Credentials{AccessKey: "admin", SecretKey: acl.NewSecret()}
	b.Gate = acl.NewGate(acl.GateOptions{Admin: admin, Accounts: b.Replica.Accounts, CatchUp: func() {}, Warn: b.opts.Logger.Warn})
	b.Broker = broker.New(group, b.Gate, b.opts)
	var running sync.WaitGroup
	running.Go(b.Run)
	b.stop = sync.OnceFunc(func() {
		group.Halt()
		running.Wait()
		require.NoError(b.t, group.Close())
	})
	b.t.Cleanup(b.stop)

	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	defer cancel()
	view, err := group.Await(ctx, func(v *raftlog.View) bool { return v.Leadership != nil })
	require.NoError(b.t, err)
	b.Lead, b.Leader = view.Leadership, b.Broker.Leader(view.Leadership)
	b.Admin = b.login(admin)
	b.Eventually(func() bool { return b.Replica.QueuesInUse(message.TemplateTopic) > 0 }, "the system topics")
}

// CreateTopic creates a topic that is read and written.
func (b *Broker) CreateTopic(name string, queues int32) {
	b.t.Helper()
	require.NoError(b.t, b.Topics.Update(b.Admin, topics.Plain(name, queues), ""))
}

// Messages returns all that a queue holds.
func (b *Broker) Messages(topic string, queue int32) (records []message.Record) {
	b.t.Helper()
	for offset := int64(0); ; offset++ {
		record, err := b.Replica.Records().InQueue(topic, queue, offset)
		if errors.Is(err, store.ErrNotFound) {
			return records
		}
		require.NoError(b.t, err)
		records = append(records, record)
	}
}

// Bodies returns the bodies of Messages.
func (b *Broker) Bodies(topic string, queue int32) (bodies []string) {
	b.t.Helper()
	for _, record := range b.Messages(topic, queue) {
		bodies = append(bodies, string(record.Body))
	}
	return bodies
}

// Account creates a user with these rights, or replaces it, and returns its principal.
func (b *Broker) Account(key string, topics, groups acl.Rights) access.Principal {
	b.t.Helper()
	account := acl.Account{AccessKey: key, SecretKey: "not a real secret", Role: acl.User, Topics: topics, Groups: groups}
	if before := b.Replica.Accounts().Find(key); before != nil {
		account.Version = before.Version
	}
	require.NoError(b.t, b.Lead.Change(fsm.ChangeAccounts{Put: []acl.Account{account}}))
	return b.login(account.Credentials)
}

func (b *Broker) login(credentials acl.Credentials) access.Principal {
	account, err := b.Gate.Login(credentials)
	require.NoError(b.t, err)
	who, err := b.Rights.Principal(account.Token, 1)
	require.NoError(b.t, err)
	return who
}

// Eventually waits for a condition.
func (b *Broker) Eventually(condition func() bool, what string) {
	b.t.Helper()
	require.Eventually(b.t, condition, patience, 2*time.Millisecond, what)
}

// Refused requires that err is a refusal of a kind.
func Refused(t testing.TB, kind message.Kind, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, kind, message.KindOf(err), "the kind of %v", err)
}
