package procs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

// ErrNotRunning is returned for a node that was never started or has exited.
var ErrNotRunning = errors.New("not running")

// httpClient gives up soon, as a frozen node accepts connections and never answers.
var httpClient = &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// Node is one member. Its addresses, data folder and log file stay the same across restarts.
// Its methods are safe for concurrent use.
type Node struct {
	Name                                        string
	BrokerAddr, NamesrvAddr, HTTPAddr, PeerAddr string
	DataDir, LogPath                            string
	// VIPAddr is two ports below BrokerAddr, where the node listens without being told.
	VIPAddr string
	// GRPCAddr is given as a variable, which a release without gRPC ignores.
	GRPCAddr string
	// Flags and Env are added to the group's at the next Start.
	Flags, Env []string

	group *Group

	mu   sync.Mutex
	proc *Process // the latest one; nil before the first Start
}

// Start runs the node, without waiting for it to be ready.
func (n *Node) Start() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if running(n.proc) {
		return fmt.Errorf("start %s: already running", n.Name)
	}
	opts := n.group.opts
	args := []string{
		"--id", n.Name, "--data", n.DataDir,
		"--broker-addr", n.BrokerAddr, "--namesrv-addr", n.NamesrvAddr, "--http-addr", n.HTTPAddr,
	}
	if len(n.group.Nodes) > 1 {
		args = append(args, "--peers", n.group.peersOf(n))
	}
	cmd := exec.Command(opts.Binary, slices.Concat(opts.Args, args, opts.Flags, n.Flags)...)
	// Every flag is also a variable, and the caller's own settings must not reach the node.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "KEELMQ_") || strings.HasPrefix(v, "NAMESRV_ADDR=")
	})
	cmd.Env = slices.Concat(inherited, []string{"KEELMQ_GRPC_ADDR=" + n.GRPCAddr}, opts.Env, n.Env)
	proc, err := Run(cmd, n.LogPath)
	if err != nil {
		return fmt.Errorf("start %s: %w", n.Name, err)
	}
	n.proc = proc
	return nil
}

// Process returns the node's latest process, running or not, or nil before the first Start.
func (n *Node) Process() *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.proc
}

// Running reports whether the node has a process, frozen or not.
func (n *Node) Running() bool { return running(n.Process()) }

func running(p *Process) bool {
	if p == nil {
		return false
	}
	exited, _ := p.Exited()
	return !exited
}

// Exited reports whether the latest process has exited and how: nil for status 0, else an *exec.ExitError.
func (n *Node) Exited() (bool, error) {
	if p := n.Process(); p != nil {
		return p.Exited()
	}
	return false, nil
}

// Kill is kill -9, and returns once the process is gone. It does nothing to a node that is not running.
func (n *Node) Kill() {
	if p := n.Process(); p != nil {
		p.Kill()
	}
}

// Stop sends SIGTERM and waits. It returns nil only for exit status 0. If ctx ends first, it kills the node.
func (n *Node) Stop(ctx context.Context) error {
	return n.control("stop", func(p *Process) error { return p.Stop(ctx) })
}

// Freeze suspends the node with SIGSTOP.
func (n *Node) Freeze() error { return n.control("freeze", (*Process).Freeze) }

// Thaw resumes a frozen node.
func (n *Node) Thaw() error { return n.control("thaw", (*Process).Thaw) }

func (n *Node) control(verb string, do func(*Process) error) error {
	err := ErrNotRunning
	if p := n.Process(); running(p) {
		err = do(p)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, n.Name, err)
	}
	return nil
}

// Wipe removes the data folder of a node that is not running.
func (n *Node) Wipe() error {
	if n.Running() {
		return fmt.Errorf("wipe %s: still running", n.Name)
	}
	return os.RemoveAll(n.DataDir)
}

// Status returns the node's own view of the group.
func (n *Node) Status(ctx context.Context) (remoting.NodeStatus, error) {
	var status remoting.NodeStatus
	resp, err := n.get(ctx, "/status")
	if err != nil {
		return status, err
	}
	defer resp.Body.Close()
	err = json.NewDecoder(resp.Body).Decode(&status)
	return status, err
}

// WaitReady waits until /readyz answers 200. It fails at once if the node is not running, or exits.
func (n *Node) WaitReady(ctx context.Context) error {
	var last error
	err := poll(ctx, func() bool {
		if !n.Running() {
			_, how := n.Exited()
			last = errors.Join(ErrNotRunning, how)
			return true
		}
		var resp *http.Response
		if resp, last = n.get(ctx, "/readyz"); last == nil {
			_ = resp.Body.Close()
		}
		return last == nil
	})
	if err = errors.Join(err, last); err != nil {
		return fmt.Errorf("%s is not ready (log: %s): %w", n.Name, n.LogPath, err)
	}
	return nil
}

// get returns a response only if its status is 200.
func (n *Node) get(ctx context.Context, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTPAddr+path, nil)
	if err != nil {
		return nil, err
	}
	if admin := n.group.opts.Admin; admin.IsSet() {
		req.SetBasicAuth(admin.AccessKey, string(admin.SecretKey))
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, fmt.Errorf("GET %s: %s", req.URL, resp.Status)
	}
	return resp, nil
}

// poll calls done until it returns true or ctx ends.
func poll(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}
