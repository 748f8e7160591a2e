package compat

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/rocketmq"
)

// cluster is one broker name with name servers of its own: a keelmq group, or a stock broker and name server.
type cluster interface {
	NameServers() []string
	BrokerAddr() string
	// Start starts what is not running. The broker registers with the given name servers, or else its own.
	Start(t testing.TB, registerWith ...string)
	// Kill is kill -9 of every process.
	Kill()
}

// stockServer names the RocketMQ release that takes keelmq's place, if any.
func stockServer() string { return os.Getenv("COMPAT_SERVER") }

func onStock() bool { return stockServer() != "" }

// setting is one option, as keelmq's flag and as a line of RocketMQ's configuration. Either may be empty.
type setting struct{ flag, line string }

// newCluster returns the servers under test, not yet started. Only keelmq heeds size.
func newCluster(t testing.TB, brokerName string, size int, settings ...setting) cluster {
	t.Helper()
	flags, lines := []string{"--broker-name", brokerName}, []string{}
	for _, s := range settings {
		if lines = append(lines, s.line); s.flag != "" {
			flags = append(flags, s.flag)
		}
	}
	if !onStock() {
		return newKeelmq(t, size, flags...)
	}
	release, ok := map[string]rocketmq.Release{"rocketmq4": rocketmq.V4, "rocketmq5": rocketmq.V5}[stockServer()]
	require.True(t, ok, "COMPAT_SERVER must be rocketmq4, rocketmq5 or empty")
	return &stock{
		nameServer: release.NewNameServer(t, logDir(t, "namesrv")),
		broker:     release.NewBroker(t, logDir(t, brokerName), brokerName, lines...),
	}
}

type keelmq struct{ *procs.Group }

func newKeelmq(t testing.TB, size int, flags ...string) keelmq {
	t.Helper()
	// A dozen JVMs starting on two cores can starve a node for longer than the default allows.
	flags = append([]string{"--leader-idle", "3s"}, flags...)
	g := procstest.New(t, procs.Options{Size: size, Dir: logDir(t, "keelmq"), Flags: flags})
	for _, n := range g.Nodes {
		t.Cleanup(func() {
			n.Kill()
			require.NoError(t, n.Wipe())
		})
	}
	return keelmq{g}
}

// BrokerAddr is any node's, since any node serves any request.
func (k keelmq) BrokerAddr() string { return k.Nodes[len(k.Nodes)-1].BrokerAddr }

func (k keelmq) Start(t testing.TB, registerWith ...string) {
	t.Helper()
	awaitSpareCPU()
	for _, n := range k.Nodes {
		n.Flags = nil
		if len(registerWith) > 0 {
			n.Flags = []string{"--namesrv", strings.Join(registerWith, ";")}
		}
	}
	procstest.Up(t, k.Group)
}

type stock struct {
	nameServer *rocketmq.NameServer
	broker     *rocketmq.Broker
}

func (s *stock) NameServers() []string { return []string{s.nameServer.Addr} }

func (s *stock) BrokerAddr() string { return s.broker.Addr }

func (s *stock) Start(t testing.TB, registerWith ...string) {
	t.Helper()
	s.nameServer.Start(t)
	// A keelmq group is always in its own name servers.
	if !slices.Contains(registerWith, s.nameServer.Addr) {
		registerWith = append(s.NameServers(), registerWith...)
	}
	s.broker.Start(t, registerWith)
}

func (s *stock) Kill() {
	s.broker.Kill()
	s.nameServer.Kill()
}

// topicChange lets one change through at a time. RocketMQ makes them in turn, and the admin waits only 5 s.
var topicChange sync.Mutex

// createTopic creates a topic with n queues on each broker, and returns the queues once every name server
// knows them all.
func createTopic(t testing.TB, nameServers []string, topic string, n int, brokerAddrs ...string) []driver.Queue {
	t.Helper()
	admin := use(t, driver.Go).Admin(t, nameServers)
	for _, addr := range brokerAddrs {
		topicChange.Lock()
		err := admin.TryCreateTopic(addr, topic, n)
		if err != nil && strings.Contains(err.Error(), "request timeout") { // a starved broker can outlast those 5 s
			err = admin.TryCreateTopic(addr, topic, n)
		}
		topicChange.Unlock()
		require.NoError(t, err)
	}
	return awaitQueues(t, driver.Go, nameServers, topic, n*len(brokerAddrs))
}

// awaitQueues waits until every name server gives the topic n writable queues, and returns them.
func awaitQueues(t testing.TB, f driver.Flavor, nameServers []string, topic string, n int) (queues []driver.Queue) {
	t.Helper()
	for _, addr := range nameServers {
		admin := use(t, f).Admin(t, []string{addr})
		eventually(t, pollPatience, func() (err error) {
			queues, err = admin.Queues(topic)
			return errors.Join(err, unless(len(queues) == n, "name server %s has %v, not %d queues of %s", addr, queues, n, topic))
		})
		admin.Close(t)
	}
	return queues
}
