package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

var quickScans = []string{"--scan-interval", "100ms", "--client-expiry", "3s", "--broker-expiry", "3s"}

func TestMemberLeavesWithItsLastConnection(t *testing.T) {
	g := start(t, 3)
	leader, followers := roles(t, g)
	stayer := dial(t, followers[0].BrokerAddr)
	stayer.must(heartbeat("a", "g", "t"))
	// The notices of changes close together are merged.
	eventually(t, "the group is told of the first join", func() bool { return stayer.notices.Load() == 1 })
	first, second := dial(t, leader.BrokerAddr), dial(t, followers[1].BrokerAddr)
	first.must(heartbeat("b", "g", "t"))
	second.must(heartbeat("b", "g", "t"))
	eventually(t, "the group is told of both joins", func() bool { return stayer.notices.Load() == 2 })

	first.Close()
	second.must(send("t", "x"))
	require.Equal(t, "a b", stayer.members("g"))
	second.Close()
	eventually(t, "the group is told of the leave", func() bool { return stayer.notices.Load() == 3 })
	require.Equal(t, "a", stayer.members("g"))
}

func TestFailoverEvictsNobodyAndCausesNoRebalance(t *testing.T) {
	g := start(t, 3)
	leader, followers := roles(t, g)
	watcher, direct, gone, closer := dial(t, followers[0].BrokerAddr), dial(t, leader.BrokerAddr), dial(t, followers[1].BrokerAddr), dial(t, followers[1].BrokerAddr)
	// One at a time, since the notices of changes close together are merged.
	change := func(p *peer, request *Command) {
		before := watcher.notices.Load()
		p.must(request)
		eventually(t, "the notice is in", func() bool { return watcher.notices.Load() == before+1 })
	}
	change(watcher, heartbeat("watcher", "g", "t"))
	change(direct, heartbeat("direct", "g", "t"))
	change(closer, heartbeat("closer", "g", "t"))
	change(gone, heartbeat("gone", "g", "t"))
	change(gone, NewCommand(UnregisterClient, Text("clientID", "gone"), Text("consumerGroup", "g")))

	leader.Kill()
	eventually(t, "this connection, too, has reached the new leader", func() bool { return gone.members("g") != "" })
	require.Equal(t, "closer direct watcher", watcher.members("g"))
	require.EqualValues(t, 5, watcher.notices.Load())

	// No heartbeat has been sent since, so the new leader knows these by the replay.
	closer.Close()
	eventually(t, "the close is noticed and told", func() bool { return watcher.notices.Load() == 6 })
	require.Equal(t, "direct watcher", watcher.members("g"))
}

func TestOnlyTheLeaderRemovesTheSilent(t *testing.T) {
	g := start(t, 3, quickScans...)
	old, followers := roles(t, g)
	alive, silent, filter := dial(t, old.BrokerAddr), dial(t, followers[1].BrokerAddr), dial(t, followers[1].BrokerAddr)
	names := dial(t, followers[1].NamesrvAddr)
	alive.must(createTopic("t", 1))
	alive.must(send("t", "m"))
	alive.must(commit("lonely", "t", 1))
	alive.must(heartbeat("alive", "g", "t"))
	alive.repeat(heartbeat("alive", "g", "t"))
	transfer(t, g, followers[0])
	filter.must(NewCommand(RegisterFilterServer, Text("filterServerAddr", "127.0.0.1:7")))
	require.Equal(t, map[string][]string{followers[0].BrokerAddr: {"127.0.0.1:7"}}, body[Route](t, names.ask(route("t"))).FilterServers)
	silent.must(heartbeat("silent", "g", "t"))
	silent.must(heartbeat("silent", "lonely", "t"))

	eventually(t, "the silent are disconnected", func() bool { return silent.closed() && filter.closed() })
	require.Equal(t, "alive", alive.members("g"))
	require.Empty(t, alive.members("lonely"))
	require.EqualValues(t, 1, number(t, alive.must(queryOffset("lonely", "t")), "offset"))
	require.Len(t, body[ProducerConnections](t, alive.must(NewCommand(GetProducerConns, Text("producerGroup", "p")))).Connections, 1)
	require.Empty(t, body[Route](t, names.ask(route("t"))).FilterServers)
	for _, n := range g.Nodes {
		require.Equal(t, n == followers[0], strings.Contains(logOf(t, n), "removed a silent client"), n.Name)
	}
}

func register(name, addr string, id int) *Command {
	return NewCommand(RegisterBroker, Text("clusterName", "c"), Text("brokerName", name), Text("brokerAddr", addr), Number("brokerId", id)).
		WithBody(Marshal(Registration{Table: TopicTable{Topics: map[string]TopicConfig{"t": {Name: "t", ReadQueues: 2, WriteQueues: 2, Perm: message.PermReadWrite}}}}))
}

// brokers returns the broker names in a topic's route, joined by spaces.
func (p *peer) brokers(topic string) string {
	reply := p.ask(route(topic))
	if reply.Code == TopicNotExist {
		return ""
	}
	var names []string
	for _, b := range body[Route](p.t, reply).Brokers {
		names = append(names, b.Name)
	}
	return strings.Join(names, " ")
}

func TestNameServerKeepsOnlyLiveBrokers(t *testing.T) {
	// No broker but "alive" speaks again, and none may expire before the new leader has seen one hang up.
	g := start(t, 3, "--scan-interval", "100ms", "--broker-expiry", "10s")
	leader, followers := roles(t, g)
	names := dial(t, followers[1].NamesrvAddr)
	brokers := map[string]*peer{}
	for _, name := range []string{"alive", "closes", "silent", "unregisters"} {
		brokers[name] = dial(t, followers[0].NamesrvAddr)
		brokers[name].must(register(name, name+":1", 0))
		brokers[name].repeat(NewCommand(BrokerHeartbeat, Text("brokerName", "alive"), Text("brokerAddr", "alive:1")))
	}
	require.Contains(t, names.ask(register("broker-a", "impostor:1", 0)).Remark, "belongs to the group")
	require.Contains(t, names.ask(register("x", "a,b:1", 0)).Remark, "is not host:port")
	transfer(t, g, followers[0])
	leader.Kill()
	require.Contains(t, names.brokers("t"), "alive")

	brokers["unregisters"].must(NewCommand(UnregisterBroker, Text("brokerName", "unregisters"), Text("brokerAddr", "unregisters:1")))
	require.NotContains(t, names.brokers("t"), "unregisters")
	brokers["closes"].Close()
	eventually(t, "only the live one is left", func() bool { return names.brokers("t") == "alive" })
	// A removal is logged only after it shows in the routes.
	for _, line := range []string{`name=closes address=closes:1 because="its connection closed"`, `name=silent address=silent:1 because="it is silent"`} {
		eventually(t, "the leader has logged "+line, func() bool { return strings.Contains(logOf(t, followers[0]), line) })
	}
}

func TestSecondGroupFollowsItsLeaderInTheFirstOnesRoutes(t *testing.T) {
	a := start(t, 1)
	b := startAnother(t, 3, "--broker-name", "broker-b", "--namesrv", a.Nodes[0].NamesrvAddr)
	names := dial(t, a.Nodes[0].NamesrvAddr)
	listed := func(leader string, count int) func() bool {
		return func() bool {
			addrs := body[ClusterInfo](t, names.ask(NewCommand(GetClusterInfo))).Brokers["broker-b"].Addrs
			return addrs[MasterID] == leader && len(addrs) == count
		}
	}
	leader, _ := roles(t, b)
	dial(t, a.Nodes[0].BrokerAddr).must(createTopic("t", 1))
	dial(t, leader.BrokerAddr).must(createTopic("t", 1))
	eventually(t, "both share the topic", func() bool { return names.brokers("t") == "broker-a broker-b" })
	eventually(t, "all three are listed", listed(leader.BrokerAddr, 3))
	leader.Kill()
	leader, _ = roles(t, b)
	eventually(t, "the new leader is id 0", listed(leader.BrokerAddr, 2))
	b.Kill()
	eventually(t, "the group is gone", func() bool { return names.brokers("t") == "broker-a" })
}

func TestEveryNameServerHasANewTopicAtOnce(t *testing.T) {
	g := start(t, 3)
	leader, followers := roles(t, g)
	c, names := dial(t, leader.BrokerAddr), dial(t, followers[0].NamesrvAddr)
	for topic := range strings.FieldsSeq("a b c d e f g h") {
		c.must(createTopic(topic, 1))
		require.Equal(t, leader.BrokerAddr, body[Route](t, names.ask(route(topic))).Brokers[0].Addrs[MasterID])
	}
}
