// Package workload is the clients of a chaos run. They record every request, and repeat none without
// recording that too. To add a workload, add it to Catalog, and its checker to package check.
package workload

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Workload is one kind of traffic.
type Workload struct {
	Name string
	// Topics gives the number of queues of each topic that it needs. All of them get a final read.
	Topics map[string]int32
	// Proof lists the kinds of operation that must each succeed at least once, or the run has shown nothing.
	Proof []history.Kind
	// Flags and Env (NAME=value) are what it needs of every node.
	Flags, Env []string
	// FailingGroups lists its groups that record history.Handle, with the topic that they read.
	FailingGroups map[string]string
	// PopGroups has its groups that record history.Receive.
	PopGroups map[string]history.PopGroup
	// Slowness is how much longer than usual its clients may take to finish after the last fault.
	Slowness time.Duration
	// Saturates says that it takes the whole machine for a while, so runs beside it would starve.
	Saturates bool
	// Locking: its clients trust a lock for 30 s, so the server must keep its default lifetime.
	Locking bool
	// Prepare, if set, runs before any workload starts. Its error is the harness's own.
	Prepare func(*Env) error
	// Start launches its clients with Env.Go.
	Start func(*Env)
}

// Catalog returns every workload. The first, which progress is measured by, is part of every run.
func Catalog() []Workload { return append(Everyday(), TimerFlood, TransactionFlood) }

// Everyday returns the workloads but the floods.
func Everyday() []Workload {
	return []Workload{queues, offsets, topics, locks, timers, retries, transactions, pop, sdkClients}
}

// Select returns the first workload of a catalog and those named.
func Select(catalog []Workload, names []string) ([]Workload, error) {
	all := slices.Clone(catalog)
	for _, name := range names {
		if !slices.ContainsFunc(all, func(w Workload) bool { return w.Name == name }) {
			return nil, fmt.Errorf("no workload is called %q", name)
		}
	}
	return append(all[:1], slices.DeleteFunc(all[1:], func(w Workload) bool { return !slices.Contains(names, w.Name) })...), nil
}

// Env is what the clients of one run share. A run has two ends: Quiesce stops new work, and Close the
// clients that are still watching or finishing old work.
type Env struct {
	// SharedDir is a folder for what all the runs of one command have in common.
	SharedDir string

	cluster *cluster.Cluster
	rec     *history.Recorder
	seed    uint64
	checks  chan history.Message // check-backs that await their answer

	load, life   context.Context
	quiesce, end context.CancelFunc
	wg           sync.WaitGroup

	mu      sync.Mutex
	clients []*client
	onCrash []func()

	hoarder *client // nil until the first Hoard
}

// NewEnv returns an environment with no clients. The caller must Close it.
func NewEnv(ctx context.Context, c *cluster.Cluster, rec *history.Recorder, seed uint64) *Env {
	e := &Env{cluster: c, rec: rec, seed: seed, checks: make(chan history.Message, 1024)}
	e.life, e.end = context.WithCancel(ctx)
	e.load, e.quiesce = context.WithCancel(e.life)
	return e
}

// Go runs a client's goroutine, which must end with e.life.
func (e *Env) Go(run func()) { e.wg.Go(run) }

// OnClose adds a step to Close.
func (e *Env) OnClose(step func()) {
	e.Go(func() {
		<-e.life.Done()
		step()
	})
}

// Quiesce stops new work.
func (e *Env) Quiesce() { e.quiesce() }

// Close stops all clients, and waits for them.
func (e *Env) Close() {
	e.end()
	e.wg.Wait()
	for _, c := range e.clients {
		c.abort()
	}
}

// CrashClients aborts every client's connection, whatever it is in the middle of.
func (e *Env) CrashClients() {
	e.mu.Lock()
	clients, hooks := slices.Clone(e.clients), slices.Clone(e.onCrash)
	e.mu.Unlock()
	for _, c := range clients {
		c.abort()
	}
	for _, hook := range hooks {
		hook()
	}
}

// CreateTopics reports whether it made all the topics that the workloads need.
func (e *Env) CreateTopics(workloads []Workload) bool {
	c := e.newClient("setup", nil)
	defer c.abort()
	for _, w := range workloads {
		for topic, count := range w.Topics {
			if c.call(&history.Op{}, updateTopic(topic, count, count)) == nil {
				return false
			}
		}
	}
	return true
}

func updateTopic(topic string, read, write int32) *remoting.Command {
	header := remoting.UpdateTopicHeader{Topic: topic, ReadQueues: read, WriteQueues: write, Perm: message.PermReadWrite}
	return remoting.NewCommand(remoting.UpdateTopic, header.Fields()...)
}

// rand returns a generator for one goroutine.
func (e *Env) rand(name string) *rand.Rand { return rand.New(rand.NewPCG(e.seed, hash(name))) }

func hash(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

// pace waits for about mean, and reports whether ctx is still live.
func pace(ctx context.Context, rng *rand.Rand, mean time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(rng.Int64N(int64(2 * mean)))):
	}
	return ctx.Err() == nil
}
