package compat

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// kindsSettings shorten the waits, and turn on what RocketMQ has off. Delay level n is n seconds.
var kindsSettings = []setting{
	{"--delay-levels=1s 2s 3s 4s", "messageDelayLevel=1s 2s 3s 4s"},
	{"--transaction-timeout=2s", "transactionTimeOut=2000"},
	// RocketMQ gives up after 15 checks, and counts those before a producer's first heartbeat.
	{"--transaction-check-interval=4s", "transactionCheckInterval=4000"},
	{line: "enablePropertyFilter=true"},
	{line: "traceTopicEnable=true"},
	{line: "recallMessageEnable=true"},
}

// TestKinds runs each kind of message with each library, side by side on one group of three.
func TestKinds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "broker-a", 3, kindsSettings...)
	c.Start(t)
	scenarios := map[string]func(scene){
		"ordered":      orderlyConsumerRespectsLocks,
		"broadcast":    broadcastReachesEveryMember,
		"namespaces":   namespacesAreApart,
		"request":      requestIsAnswered,
		"trace":        traceFollowsAMessage,
		"SQL92":        sqlFilters,
		"SQL92 error":  sqlErrorIsReported,
		"retries":      failuresAreRetriedThenDead,
		"delay levels": delayLevelsHold,
		"timers":       timersHold,
		"transactions": transactionsDecide,
		"lookups":      lookupsFind,
		"new queues":   stoppedGroupReadsNewQueues,
	}
	// They nearly always wait, so they take none of the places for parallel tests.
	var wg sync.WaitGroup
	for _, f := range driver.Defaults {
		warmUp(t, f, c.NameServers())
		for name, run := range scenarios {
			wg.Go(func() { t.Run(name+"/"+f.Name, func(t *testing.T) { run(newScene(t, c, f)) }) })
		}
	}
	wg.Go(func() {
		t.Run("recall/java5", func(t *testing.T) { recalledTimerNeverFires(newScene(t, c, driver.Java5)) })
	})
	wg.Wait()
}

// warmUp gets a JVM through its first request, which loads so many classes that it can time out.
func warmUp(t *testing.T, f driver.Flavor, nameServers []string) {
	awaitQueues(t, f, nameServers[:1], "TBW102", 8)
}

// app starts an application that consumes the scene's topic.
func (s scene) app(options driver.AppConfig) *driver.App {
	s.Helper()
	config := s.config("")
	config.App = options
	return s.lib.App(s, config)
}

// sender starts an application that consumes nothing.
func (s scene) sender(options driver.AppConfig) *driver.App {
	s.Helper()
	s.topic = ""
	return s.app(options)
}

// marked returns a message with properties, given as names and values in turn.
func (s scene) marked(body string, properties ...string) driver.Message {
	m := s.message("", body)
	m.Properties = map[string]string{}
	for pair := range slices.Chunk(properties, 2) {
		m.Properties[pair[0]] = pair[1]
	}
	return m
}

func bodies(deliveries []driver.Delivery) (all []string) {
	for _, d := range deliveries {
		all = append(all, string(d.Body))
	}
	return all
}

// awaitBodies waits for as many deliveries as want has, checks that they are exactly those, and returns them.
func (s scene) awaitBodies(c *driver.Consumer, want ...string) []driver.Arrival {
	s.Helper()
	eventually(s, pollPatience, func() error {
		return unless(len(c.Arrivals()) >= len(want), "%s has %q of %q", s.group, bodies(deliveries(c)), want)
	})
	require.ElementsMatch(s, want, bodies(deliveries(c)))
	return c.Arrivals()
}
