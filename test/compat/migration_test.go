package compat

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/rocketmq"
)

const oldName, newName = "broker-a", "broker-b"

// TestMigration follows docs/migration.md under load.
func TestMigration(t *testing.T) {
	t.Parallel()
	for _, release := range rocketmq.Releases {
		t.Run(release.Server+"/RocketMQ name server", func(t *testing.T) {
			t.Parallel()
			nameServer := release.NewNameServer(t, logDir(t, "namesrv"))
			awaitSpareCPU()
			nameServer.Start(t)
			m := startOnRocketMQ(t, release, newCluster(t, newName, 3), []string{nameServer.Addr})
			m.target.Start(t, nameServer.Addr)
			m.moveMessages()
			m.moveNameServers(nameServer)
		})
		t.Run(release.Server+"/keelmq name servers", func(t *testing.T) {
			t.Parallel()
			target := newCluster(t, newName, 3)
			target.Start(t)
			m := startOnRocketMQ(t, release, target, target.NameServers())
			m.moveMessages()
			m.finish()
		})
	}
}

type migration struct {
	*testing.T
	old    *rocketmq.Broker
	target cluster
	guide  *guide
	load   workload
	apps   []*app
}

// startOnRocketMQ starts a stock broker, and apps that use it alone.
func startOnRocketMQ(t *testing.T, release rocketmq.Release, target cluster, nameServers []string) *migration {
	// The two settings spare 5.x threads that poll all the time, and that nothing here needs.
	old := release.NewBroker(t, logDir(t, "old"), oldName, "timerWheelEnable=false", "reviveQueueNum=1")
	m := &migration{T: t, target: target, old: old}
	awaitSpareCPU()
	m.old.Start(t, nameServers)
	m.guide = openGuide(t, release, map[string]string{
		"NAMESRV": strings.Join(nameServers, ";"), "OLD_BROKER": m.old.Addr, "KEELMQ_BROKER": target.BrokerAddr(),
	})
	m.load = workload{nameServers: nameServers, consumers: 1, every: 200 * time.Millisecond}
	m.apps = startApps(t, m.load, m.old.Addr)
	return m
}

// moveMessages is steps 2 to 5.
func (m *migration) moveMessages() {
	updateTopic, topicRoute := m.guide.next("updateTopic"), m.guide.next("topicRoute")
	for _, a := range m.apps {
		require.Contains(m, updateTopic(a.topic), "success")
	}
	for _, a := range m.apps {
		a.queues = awaitQueues(m, driver.Go, m.load.nameServers, a.topic, 2*queuesPerBroker)
	}
	require.Equal(m, []string{oldName, newName}, brokersIn(topicRoute(m.apps[0].topic)))
	joined := time.Now()
	for _, a := range m.apps {
		a.awaitFlow(m, pollPatience, joined, a.queues)
	}

	require.Contains(m, m.guide.next("updateBrokerConfig")(""), "success")

	consumerProgress := m.guide.next("consumerProgress")
	for _, a := range m.apps {
		m.awaitDrained(a, consumerProgress)
	}

	m.old.Stop(m)
	topicRoute = m.guide.next("topicRoute")
	// A name server may drop a broker in the background. The limit is well below the 120 s in which one expires.
	eventually(m, patience, func() error {
		brokers := brokersIn(topicRoute(m.apps[0].topic))
		return unless(slices.Equal(brokers, []string{newName}), "the route has %q", brokers)
	})
	require.Empty(m, m.guide.commands, "commands of the guide that were not run")
	removed := time.Now()
	for _, a := range m.apps {
		a.queues = queuesOf(a.queues, newName)
		a.awaitFlow(m, pollPatience, removed, a.queues)
	}
}

// awaitDrained waits until consumerProgress shows that the group has consumed all that the old broker took.
// The app's receipts say how much that is, in place of the guide's second run 30 s later.
func (m *migration) awaitDrained(a *app, consumerProgress func(group string) string) {
	ends := map[int]int64{}
	eventually(m, pollPatience, func() error {
		// Producers go round the queues, so two rounds without the old broker mean a new route.
		sends, lastOld := a.sendsSince(time.Time{}), 0
		for i, s := range sends {
			if s.Queue.Broker == oldName {
				ends[s.Queue.ID], lastOld = max(ends[s.Queue.ID], s.Offset+1), i
			}
		}
		return unless(len(sends)-lastOld > 2*len(a.queues), "%s still writes to the old broker", a.topic)
	})
	eventually(m, patience, func() (err error) {
		table := consumerProgress(a.topic)
		for id, end := range ends {
			// The columns are topic (cut short), broker, queue, broker offset, consumer offset and diff.
			row := regexp.MustCompile(fmt.Sprintf(`(?m)^%.20s\S* +%s +%d +%d +%[4]d +0 `, regexp.QuoteMeta(a.topic), oldName, id, end))
			err = errors.Join(err, unless(row.MatchString(table), "queue %d is not drained at %d", id, end))
		}
		if err != nil {
			return fmt.Errorf("%w\n%s", err, table)
		}
		require.Contains(m, table, newName, "the table also has the new broker's queues")
		return nil
	})
}

// moveNameServers is step 6: each app is replaced by one that knows only the new name servers.
func (m *migration) moveNameServers(old *rocketmq.NameServer) {
	m.finish()
	m.load.nameServers = m.target.NameServers()
	for i, a := range m.apps {
		a.producer.Close(m)
		a.consumers[0].Close(m)
		m.apps[i] = startApp(m, a.lib.Flavor, a.queues, m.load)
	}
	old.Stop(m)
	stopped := time.Now()
	for _, a := range m.apps {
		a.awaitFlow(m, patience, stopped, a.queues)
		for _, arrival := range a.consumers[0].Arrivals() {
			require.NotZero(m, arrival.Offset, "the group must resume, not start again")
		}
	}
	m.finish()
}

func (m *migration) finish() {
	for _, a := range m.apps {
		a.awaitAllDelivered(m)
		a.requireNoFailedSend(m, a.flowing)
	}
}

// brokersIn returns the sorted broker names in the output of topicRoute.
func brokersIn(route string) (names []string) {
	for _, match := range regexp.MustCompile(`"brokerName":"([^"]+)"`).FindAllStringSubmatch(route, -1) {
		names = append(names, match[1])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
