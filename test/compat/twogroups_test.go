package compat

import (
	"slices"
	"testing"
	"time"
)

// TestTwoGroups spreads topics over two groups, kills the one of three nodes whole, and brings it back.
func TestTwoGroups(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name, lost, kept string
		// With mutual, both groups register with the name servers of both. Otherwise all use broker-a's.
		mutual bool
	}{
		{name: "lose the second", lost: "broker-b", kept: "broker-a"},
		{name: "lose the name servers", lost: "broker-a", kept: "broker-b"},
		{name: "mutual", lost: "broker-a", kept: "broker-b", mutual: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			groups := map[string]cluster{tc.lost: newCluster(t, tc.lost, 3), tc.kept: newCluster(t, tc.kept, 1)}
			a, b := groups["broker-a"], groups["broker-b"]
			nameServers := a.NameServers()
			registerWith := map[string][]string{"broker-b": nameServers}
			if tc.mutual {
				nameServers = slices.Concat(nameServers, b.NameServers())
				registerWith = map[string][]string{"broker-a": nameServers, "broker-b": nameServers}
			}
			a.Start(t, registerWith["broker-a"]...)
			b.Start(t, registerWith["broker-b"]...)

			// startApps returns only when messages have come through the queues of both groups.
			w := workload{nameServers: nameServers, consumers: 1, every: 200 * time.Millisecond}
			apps := startApps(t, w, a.BrokerAddr(), b.BrokerAddr())

			groups[tc.lost].Kill()
			// A send that was on its way to the lost group may fail. Later ones are retried on the other.
			noticed := time.Now().Add(2 * time.Second)
			for _, app := range apps {
				eventually(t, patience, func() error {
					return unless(len(app.sendsSince(noticed)) >= 2*len(app.queues), "%s has stopped sending", app.topic)
				})
				app.awaitFlow(t, patience, noticed, queuesOf(app.queues, tc.kept))
				app.requireNoFailedSend(t, noticed)
			}
			if tc.mutual {
				// Clients can also start during the outage, since routes drop the lost group at once.
				for _, app := range apps {
					awaitQueues(t, app.lib.Flavor, b.NameServers(), app.topic, queuesPerBroker)
				}
			}

			groups[tc.lost].Start(t, registerWith[tc.lost]...)
			back := time.Now()
			for _, app := range apps {
				app.awaitFlow(t, pollPatience, back, app.queues)
			}
			for _, app := range apps {
				app.awaitAllDelivered(t)
			}
		})
	}
}
