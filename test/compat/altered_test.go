package compat

import (
	"errors"
	"os/exec"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// TestAcceptedIsHonoured covers what a broker could accept, and then alter, hide or fail on.
func TestAcceptedIsHonoured(t *testing.T) {
	t.Parallel()
	k := newKeelmq(t, 1, "--max-message-size", "8MiB")
	k.Start(t)
	scenarios := map[string]func(scene){
		"empty body":     emptyBodyHidesNoNeighbour,
		"8 MiB":          bodyAboveTheUsualLimit,
		"transaction ID": consumerSeesTheTransactionID,
		"fewer queues":   producerOutlivesItsQueues,
		"decimal":        decimalComparesWithAWholeNumber,
	}
	var wg sync.WaitGroup
	for _, f := range driver.Defaults {
		warmUp(t, f, k.NameServers())
		for name, run := range scenarios {
			wg.Go(func() { t.Run(name+"/"+f.Name, func(t *testing.T) { run(newScene(t, k, f)) }) })
		}
	}
	wg.Go(func() {
		t.Run("namespaceV2", func(t *testing.T) { secondNamespaceIsRefused(newScene(t, k, driver.Java5)) })
	})
	wg.Go(func() {
		t.Run("one client ID", func(t *testing.T) { sharedClientIDIsReported(newScene(t, k, driver.Java4)) })
	})
	wg.Wait()
}

// Go sends here and below, since Java checks a body's size itself.
func emptyBodyHidesNoNeighbour(s scene) {
	s.createTopic(1)
	p := s.with(driver.Go).producer()
	want := s.send(p, s.numbered("before", 2)...)
	_, err := p.Try(driver.Sync, s.message("", ""))
	require.ErrorContains(s, err, "CODE: 13")
	want = append(want, s.send(p, s.numbered("after", 3)...)...)
	c := s.consumer(driver.Push, "")
	s.receive(c, want)
	// With one node, the addresses in the IDs must agree too.
	for _, d := range deliveries(c) {
		require.Equal(s, want[d.Offset].OffsetID, d.OffsetID)
	}
}

func bodyAboveTheUsualLimit(s scene) {
	s.createTopic(1)
	want := s.send(s.with(driver.Go).producer(), s.message("", noise(8_000_000)), s.message("", "after"))
	s.receive(s.consumer(driver.Push, ""), want)
}

func consumerSeesTheTransactionID(s scene) {
	s.createTopic(1)
	s.send(s.sender(driver.AppConfig{Transactional: true}).Producer, s.marked("committed", driver.Decision, "commit"))
	got := s.awaitBodies(s.consumer(driver.Push, ""), "committed")[0]
	require.NotEmpty(s, got.TransactionID)
	require.Equal(s, got.Properties["UNIQ_KEY"], got.TransactionID)
}

func producerOutlivesItsQueues(s scene) {
	s.createTopic(8)
	p := s.producer()
	before, after := s.numbered("before", 16), s.numbered("after", 40)
	s.send(p, before...)
	use(s, driver.Go).Admin(s, s.nameServers).CreateTopic(s, s.cluster.BrokerAddr(), s.topic, 4)
	s.send(p, after...)
	s.receiveContent(s.consumer(driver.Push, ""), append(before, after...)...)
}

func decimalComparesWithAWholeNumber(s scene) {
	s.createTopic(1)
	a := s.app(driver.AppConfig{SQL: "userPrice > 10"})
	s.send(a.Producer, s.marked("below", "userPrice", "9.5"), s.marked("equal", "userPrice", "10.0"), s.marked("above", "userPrice", "10.5"))
	s.awaitBodies(a.Consumer, "above")
}

func secondNamespaceIsRefused(s scene) {
	queue := s.createTopic(1)[0]
	staging, live := s.config(""), s.config("")
	staging.NamespaceV2 = "staging"
	live.NamespaceV2, live.Group = "live", s.group+"_live"
	want := s.send(s.lib.Producer(s, staging), s.message("", "a test order"))

	_, err := s.lib.Reader(s, live).Pull(queue, 0, 1)
	require.ErrorContains(s, err, "staging")
	_, err = s.lib.Producer(s, live).Try(driver.Sync, s.message("", "a real order"))
	require.ErrorContains(s, err, "staging")
	s.receive(s.lib.Consumer(s, driver.Push, staging), want)
}

func sharedClientIDIsReported(s scene) {
	s.createTopic(1)
	config := s.config("")
	config.Instance = "fixed"
	for _, f := range []driver.Flavor{driver.Java4, driver.Java4Binary} { // each is a JVM
		warmUp(s.T, f, s.nameServers)
		use(s, f).Consumer(s, driver.Push, config)
	}
	eventually(s, pollPatience, func() error {
		out, err := exec.CommandContext(s.Context(), procstest.Binary(s), "group", "describe", s.group, "-n", s.nameServers[0]).CombinedOutput()
		return errors.Join(err, unless(regexp.MustCompile(`(?im)^warning: .*@fixed`).Match(out), "group describe has no warning:\n%s", out))
	})
}
