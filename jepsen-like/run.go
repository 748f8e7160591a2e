package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/jepsen-like/check"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/report"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

// Run makes one run, and writes its files. An error means that the harness failed, not the server.
func Run(ctx context.Context, config Config) (*report.Run, error) {
	data := filepath.Join(config.Dir, "nodes")
	if _, err := os.Stat(config.Dir); err == nil {
		return nil, fmt.Errorf("%s is left from another run: remove it, or choose another folder", config.Dir)
	}
	if _, err := os.Stat(config.binary()); err != nil {
		return nil, fmt.Errorf("the keelmq program must lie beside this one: %w", err)
	}
	rec := history.NewRecorder(config.settings())
	group, err := cluster.Start(procs.Options{Size: config.Nodes, Dir: data, Binary: config.binary(), Flags: config.flags(), Env: config.env()}, rec)
	if err != nil {
		return nil, err
	}
	for i := range group.Nodes {
		group.Network.Impose(cluster.Between(group.Nodes[i:i+1], group.Nodes[:i], cluster.Rule{Delay: config.RoundTrip / 2})...)
	}
	stopped, err := exercise(ctx, config, group, rec)
	group.Close()
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, err
	}

	run := &report.Run{
		Seed: config.Seed, Nodes: config.Nodes, Program: filepath.Base(config.binary()),
		History: rec.History(), Path: filepath.Join(config.Dir, "report.html"),
	}
	for _, w := range config.Workloads {
		run.Workloads = append(run.Workloads, w.Name)
	}
	for _, n := range group.Nodes {
		if stopped {
			run.Replicas = append(run.Replicas, readReplica(n, config.Workloads))
		}
		log, err := os.ReadFile(n.LogPath)
		if err = errors.Join(err, os.Rename(n.LogPath, filepath.Join(config.Dir, n.Name+".log"))); err != nil {
			return nil, err
		}
		run.Anomalies = append(run.Anomalies, check.Log(run.History, n.Name, log)...)
	}
	if run.Anomalies = append(run.Anomalies, check.History(run.History, config.proof())...); len(run.Anomalies) == 0 {
		err = os.RemoveAll(data)
	}
	return run, errors.Join(err, run.Save(config.Dir), run.Write())
}

// exercise takes the group from its start to its end, and reports whether it stopped with all nodes level.
// It gives up on a step only when the history holds an anomaly: a Wait that was not met, or an Exit.
func exercise(ctx context.Context, config Config, group *cluster.Cluster, rec *history.Recorder) (stopped bool, err error) {
	env := workload.NewEnv(ctx, group, rec, config.Seed)
	env.SharedDir = filepath.Dir(config.Dir)
	defer env.Close()
	n := &nemesis.Nemesis{Cluster: group, Recorder: rec, Kinds: config.proof(), Clients: env}
	if !n.AwaitWhole(ctx) || !n.Await(ctx, "the topics to be made", func() bool { return env.CreateTopics(config.Workloads) }) {
		return false, nil
	}
	for _, w := range config.Workloads {
		if w.Prepare == nil {
			continue
		}
		if err := w.Prepare(env); err != nil {
			return false, fmt.Errorf("prepare the workload %s: %w", w.Name, err)
		}
	}
	for _, w := range config.Workloads {
		w.Start(env)
	}
	if err := n.Run(ctx, nemesis.Plan(config.Seed, config.Opening, config.Faults), config.Duration); err != nil {
		return false, err
	}

	// The load goes on for a moment, so that every workload also sees the healed group.
	whole := n.AwaitWhole(ctx)
	time.Sleep(300 * time.Millisecond)
	env.Quiesce()
	if whole {
		if err := settle(ctx, n, config.timeToFinish()); err != nil {
			return false, err
		}
	}
	env.Close()

	reader := workload.NewEnv(ctx, group, rec, config.Seed)
	defer reader.Close()
	complete := n.Await(ctx, "the final read", func() bool { return reader.FinalRead(config.Workloads) })
	rec.With(func(h *history.History) { h.Complete = complete })
	return whole && n.Await(ctx, "all nodes to stop at the same entry", func() bool { return group.StopLevel(ctx) }), nil
}

// settle waits for all that is owed. What was put off while most clocks were ahead is owed only at the time
// that they showed, so the clocks are then moved on to that.
func settle(ctx context.Context, n *nemesis.Nemesis, limit time.Duration) error {
	settled := func() (settled bool) {
		time.Sleep(250 * time.Millisecond)
		n.Recorder.With(func(h *history.History) { settled = check.Settled(h) })
		return settled
	}
	n.AwaitFor(ctx, limit, "timers, check-backs and consumers to finish", settled)
	var ahead time.Duration
	n.Recorder.With(func(h *history.History) { _, ahead = h.TimeError(0, n.Recorder.Now()) })
	if ahead == 0 {
		return nil
	}
	if err := nemesis.SetClocks(n.Cluster.Nodes, ahead); err != nil {
		return err
	}
	n.AwaitFor(ctx, limit, "what was put off while the clocks were ahead", settled)
	return nil
}
