package repair_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/repair"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const topic = "t"

// cluster is a group with repair in this process, on real sockets and files.
type cluster struct {
	t     *testing.T
	nodes []*member
	peers map[string]string
	// tune and scrubInterval are for the members that start next.
	tune          func(*raftlog.Options)
	scrubInterval time.Duration
}

type member struct {
	*raftlog.Group
	c         *cluster
	name, dir string
	logs      logFile
	workers   sync.WaitGroup
}

type logFile struct{ *os.File }

func (f logFile) String() string {
	text, _ := os.ReadFile(f.Name())
	return string(text)
}

func newCluster(t *testing.T, size int, tune func(*raftlog.Options)) *cluster {
	t.Parallel()
	ports, err := procs.Reserve(size)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	c := &cluster{t: t, tune: tune, peers: map[string]string{}}
	for i := range size {
		folder := t.TempDir()
		log, err := os.Create(filepath.Join(folder, "log"))
		require.NoError(t, err)
		m := &member{c: c, name: fmt.Sprint("n", i), dir: filepath.Join(folder, "data"), logs: logFile{log}}
		c.peers[m.name], c.nodes = ports.Addr(i), append(c.nodes, m)
		t.Cleanup(func() {
			m.stop()
			log.Close()
			if t.Failed() {
				t.Logf("log of %s:\n%s", m.name, m.logs.String())
			}
		})
	}
	return c
}

func startCluster(t *testing.T, size int, tune func(*raftlog.Options)) *cluster {
	c := newCluster(t, size, tune)
	c.start()
	return c
}

// start founds the group, and gives it the topic.
func (c *cluster) start() {
	c.startAll()
	_, lead := c.leader()
	require.NoError(c.t, lead.Change(fsm.PutTopic{Config: fsm.TopicSettings{Name: topic, ReadQueues: 1, WriteQueues: 1}}))
	c.converge()
}

// startAll starts them together, since they may need each other to start at all.
func (c *cluster) startAll() {
	errs := make([]error, len(c.nodes))
	var opening sync.WaitGroup
	for i, m := range c.nodes {
		opening.Go(func() { errs[i] = m.open() })
	}
	opening.Wait()
	require.NoError(c.t, errors.Join(errs...))
}

func (m *member) start() { require.NoError(m.c.t, m.open()) }

func (m *member) open() (err error) {
	opts := raftlog.Options{
		Name: m.name, Dir: m.dir, FS: faultfs.New(), Peers: m.c.peers, BrokerAddr: m.name + ":1",
		LeaderIdle: 5 * time.Second, DiskStall: time.Minute, DiskTimeout: time.Minute, SegmentSize: 64 << 10,
		Clock: time.Now, Logger: hclog.New(&hclog.LoggerOptions{Output: m.logs}),
	}
	if m.c.tune != nil {
		m.c.tune(&opts)
	}
	listener, err := net.Listen("tcp", m.c.peers[m.name])
	if err != nil {
		return err
	}
	port := peer.NewPort(peer.Options{Listener: listener, Logger: opts.Logger})
	if len(opts.Peers) > 0 {
		opts.Port = port
	}
	repairer := repair.New(repair.Options{Peers: len(opts.Peers), ScrubInterval: m.c.scrubInterval, Logger: opts.Logger})
	opts.OpenReplica = func(member raftlog.Member, opts fsm.Options) (*fsm.Replica, error) {
		return repairer.Open(member, opts)
	}
	m.Group, err = raftlog.Open(opts)
	if err != nil {
		port.Close()
		return err
	}
	m.workers.Go(func() {
		defer port.Close()
		repairer.Run()
	})
	return nil
}

func (m *member) stop() {
	if m.Group != nil {
		m.Halt()
		m.workers.Wait()
		require.NoError(m.c.t, m.Close())
		m.Group = nil
	}
}

func (m *member) wipe() {
	m.stop()
	require.NoError(m.c.t, os.RemoveAll(m.dir))
}

// identity returns the file that makes the folder one member.
func (m *member) identity() string {
	text, err := os.ReadFile(filepath.Join(m.dir, "identity"))
	require.NoError(m.c.t, err)
	return string(text)
}

func (c *cluster) running() []*member {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(m *member) bool { return m.Group == nil })
}

// converge waits until all running members vote, and have the same state and log.
func (c *cluster) converge() {
	c.t.Helper()
	eventually(c.t, "the replicas are ready and equal", func() bool {
		leader, _ := c.leader()
		index, digest := leader.Replica().Digest()
		for _, m := range c.running() {
			require.NoError(c.t, m.Err())
			i, d := m.Replica().Digest()
			status := m.Status()
			if i != index || !status.Ready || i != status.LastIndex || len(status.Members) != len(c.nodes) {
				return false
			}
			require.Equal(c.t, digest, d, "replicas differ at one index")
		}
		return len(leader.Replica().ListedNodes()) == len(c.running())
	})
}

// retain drops all sealed segments on the running members.
func (c *cluster) retain() {
	leader, lead := c.leader()
	_, open := leader.Replica().SegmentStarts()
	through, next, _ := leader.Replica().SealedSegmentAt(open - 1)
	eventually(c.t, "the segment is sealed", func() bool {
		plan, err := leader.Replica().PlanRetain(through)
		return err == nil && lead.Change(plan) == nil
	})
	for _, m := range c.running() {
		eventually(c.t, "retention has run", func() bool { return m.Status().FirstIndex == next.First })
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting until "+what)
	}
}

// leader returns the running member that leads the highest term.
func (c *cluster) leader() (leader *member, lead *raftlog.Leadership) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		var term uint64
		for _, m := range c.running() {
			if v := m.View(); v.Term > term || v.Term == term && v.Leadership != nil {
				leader, lead, term = m, v.Leadership, v.Term
			}
		}
		return lead != nil && lead.Context().Err() == nil
	})
	return leader, lead
}

func appendOf(body string) fsm.Commands {
	return fsm.Commands{}.Append(&message.Record{Topic: topic, Body: []byte(body)})
}

// send commits count messages of a size, one entry each, and returns their bodies.
func (c *cluster) send(count, size int) (bodies []string) {
	c.t.Helper()
	leader, lead := c.leader()
	for range count {
		body := fmt.Sprint("after ", leader.Replica().Log().Last().Index, strings.Repeat(".", size))
		_, err := lead.Do(appendOf(body))
		require.NoError(c.t, err)
		bodies = append(bodies, body)
	}
	return bodies
}

// read returns the bodies that the member's own replica holds.
func (m *member) read() (bodies []string, err error) {
	for query := (fsm.Query{Topic: topic, MaxCount: 1000, MaxBytes: 1 << 20}); ; {
		page, err := m.Replica().Read(nil, query)
		if err != nil || page.Count == 0 && page.Next >= page.Min {
			return bodies, err
		}
		query.Offset = max(page.Next, page.Min)
		for rest := page.Records; len(rest) > 0; {
			var record message.Record
			rest, err = record.Decode(rest)
			require.NoError(m.c.t, err)
			bodies = append(bodies, string(record.Body))
		}
	}
}

func (c *cluster) requireMessages(want []string) {
	c.t.Helper()
	c.converge()
	for _, m := range c.running() {
		got, err := m.read()
		require.NoError(c.t, err)
		require.Equal(c.t, want, got, m.name)
	}
}

// files returns a member's files of a kind, oldest first.
func (m *member) files(kind store.FileKind) []string {
	paths, err := filepath.Glob(filepath.Join(m.dir, "*."+string(kind)))
	require.NoError(m.c.t, err)
	return paths
}

func (m *member) openSegment() string {
	segments := m.files(store.KindSegment)
	return segments[len(segments)-1]
}
