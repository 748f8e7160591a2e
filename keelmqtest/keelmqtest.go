// Package keelmqtest runs real keelmq nodes inside a test's own process, on free
// loopback ports and in a temporary folder.
//
//	func TestOrders(t *testing.T) {
//		mq := keelmqtest.Start(t).Client()
//		...
//	}
package keelmqtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

const (
	startTimeout = time.Minute
	portTimeout  = 5 * time.Second
	// A node's ports are its VIP channel's, which it finds by itself, its name server's, its broker's, its peer port and gRPC's.
	portsPerNode = 5
)

// Option changes each node's settings, for instance to shorten DelayLevels or to set a Logger.
type Option func(*node.Options)

// Cluster is one broker group. Its members are named n0, n1 and so on. It is
// safe for concurrent use.
type Cluster struct {
	dir     string
	ports   *procs.Ports
	options []node.Options
	client  *client.Client
	close   func() error

	mu    sync.Mutex
	nodes map[string]*node.Node // those that run; nil once closed
}

// Start runs one node until the test ends.
func Start(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	return startFor(t, 1, options)
}

// StartCluster runs three nodes until the test ends.
func StartCluster(t testing.TB, options ...Option) *Cluster {
	t.Helper()
	return startFor(t, 3, options)
}

func startFor(t testing.TB, size int, options []Option) *Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	c, err := New(ctx, size, options...)
	if err != nil {
		t.Fatalf("start keelmq: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("stop keelmq: %v", err)
		}
	})
	return c
}

// New runs size nodes, and returns once all are ready. It is for TestMain and
// examples: the caller must Close the cluster.
func New(ctx context.Context, size int, options ...Option) (*Cluster, error) {
	if size < 1 {
		return nil, fmt.Errorf("a cluster needs at least one node, not %d", size)
	}
	ports, err := procs.Reserve(size * portsPerNode)
	if err != nil {
		return nil, err
	}
	c := &Cluster{ports: ports, nodes: map[string]*node.Node{}}
	c.close = sync.OnceValue(c.shutDown)
	if err := c.boot(ctx, size, options); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) boot(ctx context.Context, size int, options []Option) (err error) {
	if c.dir, err = os.MkdirTemp("", "keelmqtest-"); err != nil {
		return err
	}
	peers := map[string]string{}
	var names []string
	for i := range size {
		o := node.DefaultOptions()
		o.ID = fmt.Sprint("n", i)
		o.DataDir, o.Peers, o.HTTPAddr = filepath.Join(c.dir, o.ID), peers, "127.0.0.1:0"
		o.NamesrvAddr, o.BrokerAddr = c.ports.Addr(i*portsPerNode+1), c.ports.Addr(i*portsPerNode+2)
		o.GRPCAddr = c.ports.Addr(i*portsPerNode + 4)
		if size > 1 {
			peers[o.ID] = c.ports.Addr(i*portsPerNode + 3)
		}
		for _, option := range options {
			option(&o)
		}
		c.options, names = append(c.options, o), append(names, o.ID)
	}
	if err := c.Restart(ctx, names...); err != nil {
		return err
	}
	admin := c.options[0].Admin
	c.client, err = client.Connect(ctx, c.NameServers(), client.WithCredentials(admin.AccessKey, string(admin.SecretKey)))
	return err
}

// NameServers returns the name servers' addresses with semicolons between, as
// [client.Connect] and RocketMQ's clients take them.
func (c *Cluster) NameServers() string {
	var addrs []string
	for _, o := range c.options {
		addrs = append(addrs, o.NamesrvAddr)
	}
	return strings.Join(addrs, ";")
}

// Endpoints returns the gRPC addresses with semicolons between, as RocketMQ 5's clients take them.
func (c *Cluster) Endpoints() string {
	var addrs []string
	for _, o := range c.options {
		addrs = append(addrs, o.GRPCAddr)
	}
	return strings.Join(addrs, ";")
}

// Client returns a connected client, which is closed with the cluster. If an
// Option sets Admin, it signs as that account.
func (c *Cluster) Client() *client.Client { return c.client }

// Leader waits for a leader and returns its name.
func (c *Cluster) Leader(ctx context.Context) (string, error) {
	for {
		var leader string
		var newest uint64
		c.mu.Lock()
		for name, n := range c.nodes {
			status := n.Status()
			if status.Term > newest {
				leader, newest = "", status.Term
			}
			if status.Term == newest && status.Role == remoting.RoleLeader && status.Ready {
				leader = name
			}
		}
		c.mu.Unlock()
		if leader != "" {
			return leader, nil
		}
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return "", fmt.Errorf("no node leads: %w", context.Cause(ctx))
		}
	}
}

// KillLeader kills the leader and returns its name.
func (c *Cluster) KillLeader(ctx context.Context) (string, error) {
	name, err := c.Leader(ctx)
	if err != nil {
		return "", err
	}
	return name, c.Kill(name)
}

// Kill stops a node with no handover, which to its peers and clients is a crash.
// Its data stays.
func (c *Cluster) Kill(name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[name]
	if n == nil {
		return fmt.Errorf("node %q is not running", name)
	}
	delete(c.nodes, name)
	return n.Close()
}

// Restart starts killed nodes on their old ports and data, and waits until they
// are ready. That takes a majority: after killing several, name them together.
func (c *Cluster) Restart(ctx context.Context, names ...string) error {
	started := make([]*node.Node, len(names))
	for i, name := range names {
		var err error
		if started[i], err = c.start(name); err != nil {
			return err
		}
	}
	for i, n := range started {
		if err := n.WaitReady(ctx); err != nil {
			return fmt.Errorf("node %s is not ready: %w", names[i], err)
		}
	}
	return nil
}

func (c *Cluster) start(name string) (*node.Node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.options, func(o node.Options) bool { return o.ID == name })
	switch {
	case c.nodes == nil:
		return nil, errors.New("the cluster is closed")
	case i < 0:
		return nil, fmt.Errorf("there is no node %q", name)
	case c.nodes[name] != nil:
		return nil, fmt.Errorf("node %s is already running", name)
	}
	n, err := node.Start(c.options[i])
	// A child that the test is forking holds a copy of each socket, also of one just closed.
	for deadline := time.Now().Add(portTimeout); errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		n, err = node.Start(c.options[i])
	}
	if err == nil {
		c.nodes[name] = n
	}
	return n, err
}

// Close closes the client, stops the nodes and removes their data.
func (c *Cluster) Close() error { return c.close() }

func (c *Cluster) shutDown() error {
	var errs []error
	if c.client != nil {
		errs = append(errs, c.client.Close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		errs = append(errs, n.Close())
	}
	c.nodes = nil
	c.ports.Release()
	return errors.Join(append(errs, os.RemoveAll(c.dir))...)
}
