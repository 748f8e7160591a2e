// Package procs runs groups of real keelmq processes on loopback, for tests and the chaos harness.
//
// A node keeps its ports across restarts, even with other test processes running, and no child outlives
// the process that started it. Package procstest ties a group to a test.
package procs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/remoting"
)

// Options describe a group.
type Options struct {
	// Size is the number of nodes, named n0, n1 and so on. The default is 3.
	Size int
	// Dir gets each node's data folder (n0) and log file (n0.log). The caller removes it.
	Dir string
	// Binary is the program to run.
	Binary string
	// Args come before the flags. Nil means "serve"; an empty slice means none.
	Args []string
	// Flags and Env (NAME=value) are added for every node.
	Flags, Env []string
	// Admin, if set, is every node's built-in account.
	Admin acl.Credentials
	// Dial, if set, returns the address at which node from dials node to, whose peer listener is on addr.
	// New calls it once for each directed link.
	Dial func(from, to, addr string) string
}

// Group is the members of one Raft group.
type Group struct {
	Nodes []*Node

	opts  Options
	ports *Ports
	links map[link]string
}

type link struct{ from, to *Node }

const portsPerNode = 6

// New reserves the ports of a group and starts nothing. The caller must Close it.
func New(opts Options) (*Group, error) {
	if opts.Dir == "" || opts.Binary == "" {
		return nil, errors.New("a group needs Dir and Binary")
	}
	if opts.Size == 0 {
		opts.Size = 3
	}
	if opts.Args == nil {
		opts.Args = []string{"serve"}
	}
	if err := os.MkdirAll(opts.Dir, 0o755); err != nil {
		return nil, err
	}
	if opts.Admin.IsSet() {
		path := filepath.Join(opts.Dir, "admin.secret")
		if err := os.WriteFile(path, []byte(opts.Admin.SecretKey), 0o600); err != nil {
			return nil, err
		}
		opts.Flags = append([]string{"--admin-key", opts.Admin.AccessKey, "--admin-secret-file", path}, opts.Flags...)
	}
	ports, err := Reserve(opts.Size * portsPerNode)
	if err != nil {
		return nil, err
	}
	g := &Group{opts: opts, ports: ports, links: map[link]string{}}
	for i := range opts.Size {
		name, first := fmt.Sprintf("n%d", i), i*portsPerNode
		g.Nodes = append(g.Nodes, &Node{
			Name:        name,
			VIPAddr:     ports.Addr(first),
			NamesrvAddr: ports.Addr(first + 1),
			BrokerAddr:  ports.Addr(first + 2),
			HTTPAddr:    ports.Addr(first + 3),
			PeerAddr:    ports.Addr(first + 4),
			GRPCAddr:    ports.Addr(first + 5),
			DataDir:     filepath.Join(opts.Dir, name),
			LogPath:     filepath.Join(opts.Dir, name+".log"),
			group:       g,
		})
	}
	for _, from := range g.Nodes {
		for _, to := range g.Nodes {
			addr := to.PeerAddr
			if opts.Dial != nil && from != to {
				addr = opts.Dial(from.Name, to.Name, addr)
			}
			g.links[link{from, to}] = addr
		}
	}
	return g, nil
}

func (g *Group) peersOf(from *Node) string {
	var peers []string
	for _, to := range g.Nodes {
		peers = append(peers, to.Name+"="+g.links[link{from, to}])
	}
	return strings.Join(peers, ",")
}

// Node returns the member with that name, or nil.
func (g *Group) Node(name string) *Node {
	for _, n := range g.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// NameServers returns every node's name server address.
func (g *Group) NameServers() []string {
	var addrs []string
	for _, n := range g.Nodes {
		addrs = append(addrs, n.NamesrvAddr)
	}
	return addrs
}

// Start starts every node that is not running, without waiting for it to be ready.
func (g *Group) Start() error {
	for _, n := range g.Nodes {
		if n.Running() {
			continue
		}
		if err := n.Start(); err != nil {
			return err
		}
	}
	return nil
}

// WaitReady waits until every node is ready. It fails if one is not running.
func (g *Group) WaitReady(ctx context.Context) error {
	// One node that exits can keep the others from ever being ready, so the first failure ends the wait.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	errs := make([]error, len(g.Nodes))
	var wg sync.WaitGroup
	for i, n := range g.Nodes {
		wg.Go(func() {
			if errs[i] = n.WaitReady(ctx); errs[i] != nil {
				fail(errs[i])
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Leader waits until a node says that it leads and is ready, in the highest term that any node reports.
// A frozen node delays the answer by a second.
func (g *Group) Leader(ctx context.Context) (*Node, error) {
	var leader *Node
	err := poll(ctx, func() bool {
		statuses := make([]remoting.NodeStatus, len(g.Nodes))
		var wg sync.WaitGroup
		for i, n := range g.Nodes {
			// A node that does not answer has the zero status.
			wg.Go(func() { statuses[i], _ = n.Status(ctx) })
		}
		wg.Wait()
		var term uint64
		for _, s := range statuses {
			term = max(term, s.Term)
		}
		for i, s := range statuses {
			if s.Role == remoting.RoleLeader && s.Ready && s.Term == term {
				leader = g.Nodes[i]
			}
		}
		return leader != nil
	})
	if err != nil {
		return nil, fmt.Errorf("no leader (logs in %s): %w", g.opts.Dir, err)
	}
	return leader, nil
}

// Kill kills all nodes at once, and returns when they are gone.
func (g *Group) Kill() {
	var wg sync.WaitGroup
	for _, n := range g.Nodes {
		wg.Go(n.Kill)
	}
	wg.Wait()
}

// Close kills all nodes and releases their ports. It leaves the files.
func (g *Group) Close() {
	g.Kill()
	g.ports.Release()
}
