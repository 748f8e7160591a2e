package compatgrpc

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/rocketmq"
)

const (
	brokerName = "broker-a"
	queues     = 4
)

// server is a keelmq group or RocketMQ's proxy.
type server struct {
	endpoint, brokerAddr string
	nameServers          []string
	// repeatsCommits says that a message is delivered once for each commit, as when two check-backs overlap.
	repeatsCommits bool

	// reader and producer are remoting clients.
	reader   *driver.Reader
	producer *driver.Producer
	mqadmin  func(args ...string) string
	// turn is held by the one scenario that uses mqadmin.
	turn sync.Mutex
}

// startKeelmq returns three nodes, which clients reach through a follower.
func startKeelmq(t *testing.T) *server {
	// Many clients that start on two cores can starve a node for longer than the default allows.
	g := procstest.Start(t, procs.Options{Flags: []string{"--broker-name", brokerName, "--leader-idle", "6s"}})
	node := follower(t, g)
	return withTools(t, &server{endpoint: node.GRPCAddr, brokerAddr: node.BrokerAddr, nameServers: g.NameServers()})
}

func follower(t *testing.T, g *procs.Group) *procs.Node {
	if procstest.Leader(t, g) == g.Nodes[0] {
		return g.Nodes[1]
	}
	return g.Nodes[0]
}

func startProxy(t *testing.T) *server {
	p := rocketmq.StartProxy(t, "transactionCheckInterval=2000")
	return withTools(t, &server{endpoint: p.GRPCAddr, brokerAddr: p.Addr, nameServers: p.NameServers, repeatsCommits: true})
}

func withTools(t *testing.T, s *server) *server {
	s.mqadmin = rocketmq.V55.Shell(t, s.nameServers)
	config := driver.Config{NameServers: s.nameServers, Group: "tools", Topic: "tools", SendTimeoutMillis: requestTimeoutMillis}
	s.createTopic(t, config.Topic, "NORMAL")
	s.reader, s.producer = use(t, driver.Java55).Reader(t, config), use(t, driver.Java55).Producer(t, config)
	// A JVM's first request loads so many classes that it can time out on a busy machine.
	s.mqadmin("topicList")
	s.send(t, driver.Message{Topic: config.Topic, Body: []byte("first")})
	return s
}

// send tries again until the producer has a route, whose lookup has a fixed timeout of 3 s.
func (s *server) send(t testing.TB, m driver.Message) {
	t.Helper()
	eventually(t, func() error {
		_, err := s.producer.Try(driver.Sync, m)
		return err
	})
}

// createTopic returns once the name servers know the topic: the proxy would remember that they did not.
func (s *server) createTopic(t testing.TB, name, messageType string) {
	t.Helper()
	header := remoting.UpdateTopicHeader{
		Topic: name, ReadQueues: queues, WriteQueues: queues, Perm: message.PermRead | message.PermWrite,
		Attributes: "+message.type=" + messageType,
	}
	require.NoError(t, call(t, s.brokerAddr, remoting.NewCommand(remoting.UpdateTopic, header.Fields()...)))
	for _, addr := range s.nameServers {
		eventually(t, func() error {
			return call(t, addr, remoting.NewCommand(remoting.GetRoute, remoting.Text("topic", name)))
		})
	}
}

func (s *server) createGroup(t testing.TB, config remoting.GroupConfig) {
	t.Helper()
	require.NoError(t, call(t, s.brokerAddr, remoting.NewCommand(remoting.UpdateGroup).WithBody(remoting.Marshal(config))))
}

// call stands in for mqadmin, whose hundreds of commands would take longer than the scenarios.
func call(t testing.TB, addr string, request *remoting.Command) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, err := remoting.Dial(ctx, addr, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := conn.Call(ctx, request)
	if err != nil {
		return err
	}
	return reply.Err()
}
