package compat

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// TestRollingRestart restarts every node in turn, each as soon as the last is ready again. Half of the
// sends are asynchronous, which the libraries do not retry after an error.
func TestRollingRestart(t *testing.T) {
	t.Parallel()
	k := newKeelmq(t, 3)
	k.Start(t)
	apps := startApps(t, workload{
		nameServers: k.NameServers(), consumers: 2,
		modes: []driver.SendMode{driver.Sync, driver.Async}, every: 25 * time.Millisecond,
	}, k.BrokerAddr())
	shares := func() (all [][][]driver.Queue) {
		for _, a := range apps {
			for _, c := range a.consumers {
				all = append(all, c.Assignments())
			}
		}
		return all
	}
	before := shares()

	// The leader goes first whenever it has not had its turn, for the most changes of leader.
	for waiting := slices.Clone(k.Nodes); len(waiting) > 0; {
		i := max(0, slices.Index(waiting, procstest.Leader(t, k.Group)))
		restart(t, k, waiting[i])
		waiting = slices.Delete(waiting, i, i+1)
	}
	restarted := time.Now()

	for _, a := range apps {
		a.awaitFlow(t, pollPatience, restarted, a.queues)
		a.awaitAllDelivered(t)
		a.requireNoFailedSend(t, a.flowing)
		requireStoredOnce(t, k, a)
		arrivals := a.arrivals()
		for _, s := range a.sendsSince(a.flowing) {
			require.Len(t, arrivals[s.body], 1, "deliveries of %+v", s.Receipt)
		}
	}
	require.Equal(t, before, shares(), "no queue may change hands")
}

func restart(t *testing.T, k keelmq, n *procs.Node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	require.NoError(t, n.Stop(ctx))
	t.Logf("%s drained for %s", n.Name, time.Since(began).Round(time.Millisecond))
	procstest.Up(t, k.Group)
}

// requireStoredOnce checks that the topic holds each message once, where its receipt said.
func requireStoredOnce(t *testing.T, k keelmq, a *app) {
	t.Helper()
	s := newScene(t, k, a.lib.Flavor)
	s.topic, s.group = a.topic, a.topic+"_audit"
	r := s.reader("")
	stored := map[string][]driver.Receipt{}
	for _, q := range a.queues {
		for _, d := range s.readQueue(r, q) {
			stored[string(d.Body)] = append(stored[string(d.Body)], driver.Receipt{Queue: d.Queue, Offset: d.Offset})
		}
	}
	for _, sent := range a.sendsSince(a.flowing) {
		require.Equal(t, []driver.Receipt{{Queue: sent.Queue, Offset: sent.Offset}}, stored[sent.body])
	}
}
