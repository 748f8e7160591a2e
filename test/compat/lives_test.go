package compat

import (
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// awaitAmong waits until each message has been delivered, whatever else has.
func (s scene) awaitAmong(c *driver.Consumer, want []driver.Message) {
	s.Helper()
	eventually(s, pollPatience, func() error {
		got := bodies(deliveries(c))
		missing := slices.ContainsFunc(want, func(m driver.Message) bool { return !slices.Contains(got, string(m.Body)) })
		return unless(!missing, "%s has only %q", s.group, got)
	})
}

// A running consumer still has its position in the deleted queue, which may lie beyond the new one's end or within it.
func TestRunningConsumerReadsATopicThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	k := newKeelmq(t, 1)
	k.Start(t)
	var wg sync.WaitGroup
	push := func(s scene) *driver.Consumer { return s.consumer(driver.Push, "") }
	run := func(name string, f driver.Flavor, start func(scene) *driver.Consumer, count int) {
		wg.Go(func() {
			t.Run(name+"/"+f.Name, func(t *testing.T) { topicIsMadeAgain(newScene(t, k, f), start, count) })
		})
	}
	for _, f := range driver.Defaults {
		warmUp(t, f, k.NameServers())
		run("shorter", f, push, 4)
		run("longer", f, push, 20)
	}
	run("shorter", driver.Cpp, push, 4)
	run("longer", driver.Cpp, push, 20)
	run("lite", driver.Java4, func(s scene) *driver.Consumer { return s.consumer(driver.Lite, "") }, 20)
	run("broadcast", driver.Java4, func(s scene) *driver.Consumer { return s.app(driver.AppConfig{Broadcast: true}).Consumer }, 20)
	wg.Wait()
}

func topicIsMadeAgain(s scene, start func(scene) *driver.Consumer, count int) {
	s.createTopic(1)
	c, p := start(s), s.producer()
	old := s.numbered("old", 10)
	s.send(p, old...)
	s.receiveContent(c, old...)

	use(s, driver.Go).Admin(s, s.nameServers).DeleteTopic(s, s.cluster.BrokerAddr(), s.topic)
	s.createTopic(1)
	later := s.numbered("new", count)
	s.send(p, later...)
	s.awaitAmong(c, later)
}

func TestRunningConsumersReadOnAfterARestore(t *testing.T) {
	t.Parallel()
	k := newKeelmq(t, 1)
	k.Start(t)
	cli := func(args ...string) {
		out, err := exec.CommandContext(t.Context(), procstest.Binary(t), args...).CombinedOutput()
		require.NoError(t, err, "keelmq %q: %s", args, out)
	}
	s := newScene(t, k, driver.Go)
	s.createTopic(1)
	p := s.producer()
	consumers := map[driver.Flavor]*driver.Consumer{}
	for _, f := range driver.Defaults {
		warmUp(t, f, k.NameServers())
		consumers[f] = s.with(f).consumer(driver.Push, "")
	}
	sendToAll := func(prefix string, count int) {
		messages := s.numbered(prefix, count)
		for _, m := range messages {
			s.sendUntilAcknowledged(p, m)
		}
		for f, c := range consumers {
			s.with(f).awaitAmong(c, messages)
		}
	}

	sendToAll("kept", 5)
	backup := filepath.Join(t.TempDir(), "backup")
	cli("backup", backup, "--namesrv", k.NameServers()[0])
	sendToAll("lost", 10)

	n := k.Nodes[0]
	n.Kill()
	require.NoError(t, n.Wipe())
	cli("restore", backup, "--data", n.DataDir, "--id", n.Name)
	k.Start(t)
	sendToAll("new", 20)
}
