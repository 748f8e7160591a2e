package raftlog

import (
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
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
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

const (
	// patience only bounds a test that is going to fail.
	patience = time.Minute
	// calm keeps a busy machine from causing elections. A closed channel still does at once.
	calm  = 5 * time.Second
	topic = "t"
)

// cluster is a group in this process, on real sockets and files.
type cluster struct {
	t     *testing.T
	nodes []*member
	ports *procs.Ports
	tune  func(*Options)
	// key is for the members that start next.
	key   *secure.ClusterKey
	peers map[string]string
}

type member struct {
	*Group
	c    *cluster
	name string
	dir  string
	disk *faultfs.FS
	door door
	logs logBuffer
}

func newCluster(t *testing.T, size int, tune func(*Options)) *cluster {
	t.Parallel()
	ports, err := procs.Reserve(8)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	c := &cluster{t: t, ports: ports, tune: tune, peers: map[string]string{}}
	for range size {
		c.add()
	}
	return c
}

// startCluster returns a running group that has the topic.
func startCluster(t *testing.T, size int, tune func(*Options)) *cluster {
	c := newCluster(t, size, tune)
	c.start()
	return c
}

func (c *cluster) start() {
	for _, m := range c.nodes {
		m.start()
	}
	c.createTopic()
	c.converge()
}

func (c *cluster) createTopic() {
	c.change(fsm.PutTopic{Config: fsm.TopicSettings{Name: topic, ReadQueues: 1, WriteQueues: 1}})
}

func (c *cluster) add() *member {
	m := &member{c: c, name: fmt.Sprint("n", len(c.nodes)), dir: filepath.Join(c.t.TempDir(), "data"), disk: faultfs.New()}
	c.peers[m.name], c.nodes = c.ports.Addr(len(c.nodes)), append(c.nodes, m)
	c.t.Cleanup(func() {
		if m.kill(); c.t.Failed() {
			c.t.Logf("log of %s:\n%s", m.name, m.logs.String())
		}
	})
	return m
}

func (m *member) open() (*Group, error) {
	opts := Options{
		Name: m.name, Dir: m.dir, FS: m.disk, Peers: map[string]string{}, Label: "test", BrokerAddr: m.name + ":1",
		LeaderIdle: calm, DiskStall: patience, DiskTimeout: patience, SegmentSize: 64 << 10,
		Clock: time.Now, Logger: hclog.New(&hclog.LoggerOptions{Output: &m.logs}),
	}
	maps.Copy(opts.Peers, m.c.peers)
	if m.c.tune != nil {
		m.c.tune(&opts)
	}
	if len(opts.Peers) > 0 {
		listener, err := net.Listen("tcp", opts.Peers[m.name])
		if err != nil {
			return nil, err
		}
		opts.Port = peer.NewPort(peer.Options{Listener: doorListener{listener, &m.door}, Key: m.c.key, Logger: opts.Logger})
	}
	repairer := repair.New(repair.Options{Peers: len(opts.Peers), Logger: opts.Logger})
	opts.OpenReplica = func(member Member, opts fsm.Options) (*fsm.Replica, error) { return repairer.Open(member, opts) }
	g, err := Open(opts)
	if err != nil {
		if opts.Port != nil {
			opts.Port.Close()
		}
		return nil, err
	}
	g.workers.Go(repairer.Run)
	if opts.Port != nil {
		g.workers.Go(func() {
			<-g.Done()
			opts.Port.Close()
		})
	}
	return g, nil
}

func (m *member) start() {
	g, err := m.open()
	require.NoError(m.c.t, err)
	m.Group = g
}

// kill is kill -9: nothing more reaches the disk.
func (m *member) kill() {
	if m.Group != nil {
		m.Halt()
		m.disk = m.disk.Restart()
		m.stop()
	}
}

func (m *member) stop() {
	_ = m.Close() // it reports the disk that kill took away
	m.Group = nil
}

func (m *member) wipe() {
	m.kill()
	m.disk = faultfs.New()
	require.NoError(m.c.t, os.RemoveAll(m.dir))
}

func (m *member) hang(on faultfs.Op) { m.disk.Set(faultfs.Faults{On: on, Hang: true}) }
func (m *member) heal()              { m.disk.Set(faultfs.Faults{}) }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting until "+what)
	}
}

func (c *cluster) running() (running []*member) {
	for _, m := range c.nodes {
		if m.Group != nil {
			running = append(running, m)
		}
	}
	return running
}

// leader returns the running member that leads the highest term.
func (c *cluster) leader() (leader *member, lead *Leadership) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		var term uint64
		for _, m := range c.running() {
			if v := m.View(); v.Term > term || v.Term == term && v.Leadership != nil {
				leader, lead, term = m, v.Leadership, v.Term
			}
		}
		return lead != nil && lead.ctx.Err() == nil
	})
	return leader, lead
}

func (c *cluster) others(m *member) (others []*member) {
	for _, other := range c.running() {
		if other != m {
			others = append(others, other)
		}
	}
	return others
}

func (c *cluster) change(change fsm.Change) {
	c.t.Helper()
	eventually(c.t, "a change commits", func() bool {
		_, lead := c.leader()
		return lead.Change(change) == nil
	})
}

func appendOf(body string) fsm.Commands {
	return fsm.Commands{}.Append(&message.Record{Topic: topic, Body: []byte(body)})
}

// send commits count messages of a size, one entry each, and returns their bodies.
func (c *cluster) send(count, size int) (bodies []string) {
	c.t.Helper()
	leader, lead := c.leader()
	for range count {
		body := fmt.Sprint("after ", leader.log.Last().Index, strings.Repeat(".", size))
		_, err := lead.Do(appendOf(body))
		require.NoError(c.t, err)
		bodies = append(bodies, body)
	}
	return bodies
}

// converge waits until all running members are ready and have the same state and log.
func (c *cluster) converge() {
	c.t.Helper()
	eventually(c.t, "the replicas are ready and equal", func() bool {
		leader, _ := c.leader()
		index, digest := leader.replica.Digest()
		for _, m := range c.running() {
			require.NoError(c.t, m.Err())
			i, d := m.replica.Digest()
			if i != index || !m.View().Ready || i != m.log.Last().Index || len(m.config.voters()) != len(m.config.members()) {
				return false
			}
			require.Equal(c.t, digest, d, "replicas differ at one index")
		}
		return len(leader.replica.ListedNodes()) == len(c.running())
	})
}

// read returns the bodies that the member's own replica holds.
func (m *member) read() (bodies []string, err error) {
	for query := (fsm.Query{Topic: topic, MaxCount: 1000, MaxBytes: 1 << 20}); ; {
		page, err := m.replica.Read(nil, query)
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

// retain drops all sealed segments on the running members.
func (c *cluster) retain() {
	leader, _ := c.leader()
	_, open := leader.replica.SegmentStarts()
	through, next, _ := leader.replica.SealedSegmentAt(open - 1)
	var plan fsm.Retain
	eventually(c.t, "the segment is sealed", func() bool {
		var err error
		plan, err = leader.replica.PlanRetain(through)
		return err == nil
	})
	c.change(plan)
	for _, m := range c.running() {
		eventually(c.t, "retention has run", func() bool { return m.log.First() == next.First })
	}
}

// cut breaks the links between two members, both ways, or mends them.
func cut(a, b *member, broken bool) {
	a.door.set(b.name, broken)
	b.door.set(a.name, broken)
}

// door turns away a member's connections by the name in their hello.
type door struct {
	// delay is added to each read. It is set before the member starts.
	delay time.Duration

	mu      sync.Mutex
	refused map[string]bool
	open    map[string][]net.Conn
}

func (d *door) set(from string, refused bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.refused == nil {
		d.refused = map[string]bool{}
	}
	d.refused[from] = refused
	if refused {
		for _, conn := range d.open[from] {
			conn.Close()
		}
	}
}

type doorListener struct {
	net.Listener
	door *door
}

func (l doorListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &doorConn{Conn: conn, door: l.door}, err
}

type doorConn struct {
	net.Conn
	door  *door
	known bool
}

var caller = regexp.MustCompile(`"from":.*?"ID":"(\w+)#`)

func (c *doorConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	time.Sleep(c.door.delay)
	if c.known {
		return n, err
	}
	if match := caller.FindSubmatch(b[:n]); match != nil {
		d, from := c.door, string(match[1])
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.open == nil {
			d.open = map[string][]net.Conn{}
		}
		c.known, d.open[from] = true, append(d.open[from], c.Conn)
		if d.refused[from] {
			return 0, context.Canceled
		}
	}
	return n, err
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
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

// startAll starts them together, since they may need each other to start at all.
func (c *cluster) startAll() {
	groups := make([]*Group, len(c.nodes))
	errs := make([]error, len(c.nodes))
	var wg sync.WaitGroup
	for i, m := range c.nodes {
		wg.Go(func() { groups[i], errs[i] = m.open() })
	}
	wg.Wait()
	for i, m := range c.nodes {
		m.Group = groups[i]
	}
	for _, err := range errs {
		require.NoError(c.t, err)
	}
}
