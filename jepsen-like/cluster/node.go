package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/machine"
)

const (
	restartDelay = 200 * time.Millisecond
	stopLimit    = 30 * time.Second
)

// Node is a supervised node: it runs unless Crash or Terminate holds it down.
type Node struct {
	*procs.Node
	Machine machine.Machine

	rec *history.Recorder

	mu       sync.Mutex
	holds    int // calls of Crash and Terminate that await their Release
	settings machine.Settings
	badDisk  bool // the current process has had a failing disk
}

// Crash is kill -9. The node stays down until Release.
func (n *Node) Crash() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noteExit()
	n.holds++
	n.Kill()
}

// Terminate is SIGTERM, and waits for the exit. The node stays down until Release.
func (n *Node) Terminate(ctx context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noteExit()
	n.holds++
	if !n.Running() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	// A process that answers has its signal handler in place.
	for _, err := n.Status(ctx); err != nil && n.Running() && ctx.Err() == nil; _, err = n.Status(ctx) {
		time.Sleep(10 * time.Millisecond)
	}
	if err := n.Stop(ctx); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		n.recordExit(fmt.Errorf("after SIGTERM: %w", err))
	}
}

// Release undoes one Crash or Terminate.
func (n *Node) Release() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.holds--; n.holds > 0 {
		return nil
	}
	return n.boot()
}

// Adjust changes the node's disk or clock, now and for later processes.
func (n *Node) Adjust(change func(*machine.Settings)) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.settings
	change(&n.settings)
	if offset := n.settings.ClockOffset; offset != before.ClockOffset {
		n.rec.With(func(h *history.History) {
			h.Clocks = append(h.Clocks, history.ClockChange{At: n.rec.Now(), Node: n.Name, Offset: offset})
		})
	}
	n.badDisk = n.badDisk || failing(n.settings.Disk)
	if err := n.Machine.Set(n.settings); err != nil {
		return err
	}
	_ = n.Process().Signal(machine.Signal) // a dead node reads them when it starts
	return nil
}

func failing(disk faultfs.Faults) bool { return disk.Err != 0 || disk.Hang }

func (n *Node) boot() error {
	n.badDisk = failing(n.settings.Disk)
	return n.Start()
}

func (n *Node) supervise() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.noteExit() {
		_ = n.boot() // the next round notes the failure
	}
}

// noteExit records it if the node should be running and is not.
func (n *Node) noteExit() bool {
	exited, err := n.Exited()
	if n.holds > 0 || !exited {
		return false
	}
	if err == nil {
		err = errors.New("exit status 0")
	}
	n.recordExit(err)
	return true
}

func (n *Node) recordExit(err error) {
	log, _ := os.ReadFile(n.LogPath) // the last line is only a hint
	log = bytes.TrimSpace(log)
	cause := fmt.Sprintf("%v; last logged: %.400s", err, log[bytes.LastIndexByte(log, '\n')+1:])
	n.rec.With(func(h *history.History) {
		h.Exits = append(h.Exits, history.Exit{At: n.rec.Now(), Node: n.Name, Cause: cause, Excused: n.badDisk})
	})
}
