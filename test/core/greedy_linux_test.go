package core

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the test is written in its terms
)

// greedyClients is how many connections fill each part of the plan. Together they get over four fifths of it.
const greedyClients = 4

func request(code Code, header ...any) *Command {
	c := NewCommand(code)
	for i := 0; i < len(header); i += 2 {
		c.Fields = append(c.Fields, Text(fmt.Sprint(header[i]), fmt.Sprint(header[i+1])))
	}
	return c
}

func makeTopic(name string, queues int) *Command {
	return request(UpdateTopic, "topic", name, "readQueueNums", queues, "writeQueueNums", queues, "perm", message.PermReadWrite)
}

func sendTo(topic, properties string, body []byte) *Command {
	properties = strings.NewReplacer("=", "\x01", ";", "\x02").Replace(properties)
	return request(SendMessageV2, "a", "p", "b", topic, "e", 0, "f", 0, "g", 0, "h", 0, "i", properties).WithBody(body)
}

func commitTo(group, topic string, queue int) *Command {
	return request(UpdateConsumerOffset, "consumerGroup", group, "topic", topic, "queueId", queue, "commitOffset", 0)
}

func beat(id, group, expression string) *Command {
	consumer := ConsumerData{Group: group, MessageModel: Clustering, Subscriptions: []Subscription{{Topic: "wide", Expression: expression}}}
	return NewCommand(Heartbeat).WithBody(Marshal(HeartbeatData{ClientID: id, Consumers: []ConsumerData{consumer}}))
}

func dialNode(t *testing.T, addr string) *Conn {
	conn, err := Dial(t.Context(), addr, func(*Conn, *Command) {})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

// greed is a way to make a node keep more.
type greed struct {
	name string
	// refusal is part of the reason that ends it. Without one, it ends after most requests.
	refusal      string
	most, window int
	namesrv      bool
	request      func(client, i int) *Command
}

// run returns how many requests were taken.
func (g greed) run(t *testing.T, conn *Conn, client int) (taken int) {
	var refusal atomic.Pointer[string]
	places := make(chan struct{}, g.window)
	for ; refusal.Load() == nil && (g.refusal != "" || taken < g.most); taken++ {
		places <- struct{}{}
		conn.WaitWritable()
		_, err := conn.Go(g.request(client, taken), func(reply *Command, err error) {
			if err == nil && reply.Code != Success && reply.Code != PullNotFound {
				refusal.CompareAndSwap(nil, new(strings.Clone(reply.Remark)))
			}
			<-places
		})
		if !assert.NoError(t, err) {
			return taken
		}
	}
	if g.refusal != "" {
		assert.Contains(t, *refusal.Load(), g.refusal)
		return taken
	}
	for range g.window {
		places <- struct{}{}
	}
	assert.Nil(t, refusal.Load(), g.name)
	return taken
}

func greeds() []greed {
	name := func(kind string, client, i int) string { return fmt.Sprint(kind, client, "-", i) }
	escaped, sql := strings.Repeat("<", 2000), strings.Repeat("a=1or ", 2000)
	tinyMessages := []byte(strings.Repeat(string((&message.BatchItem{Body: []byte("x")}).Append(nil)), 2500))
	producers, routes := make([]ProducerData, 100), map[string]TopicConfig{}
	for i := range producers {
		producers[i].Group = fmt.Sprint("p", i)
	}
	for i := range 1000 {
		routes[fmt.Sprint("route-", i)] = TopicConfig{Name: fmt.Sprint("route-", i)}
	}
	pull := func(group string, queue int, header ...any) *Command {
		return request(PullMessage, append(header, "consumerGroup", group, "topic", "wide", "queueId", queue, "queueOffset", 0, "maxMsgNums", 1)...)
	}
	return []greed{
		{name: "offsets", refusal: "more consumer groups", window: 2000, request: func(c, i int) *Command {
			if c == 0 {
				return commitTo(name("g", c, i), "wide", 0)
			}
			return commitTo(name("g", c, i/10_000), "wide", i%10_000)
		}},
		{name: "members", refusal: "more live consumers", window: 1, request: func(c, i int) *Command {
			return beat(name("c", c, i), name("g", 0, 1000*c+i), escaped)
		}},
		{name: "topics", refusal: "more topics", window: 1, request: func(c, i int) *Command { return makeTopic(name("t", c, i), 100) }},
		{name: "producers", refusal: "more live producers", window: 1, request: func(c, i int) *Command {
			return NewCommand(Heartbeat).WithBody(Marshal(HeartbeatData{ClientID: name("c", c, i), Producers: producers}))
		}},
		{name: "transactions", refusal: "limit of pending", window: 2000, request: func(c, _ int) *Command {
			return sendTo(name("t", c, 0), "TRAN_MSG=true;PGROUP=absent", []byte("x"))
		}},
		{name: "numbered sends", most: 25_000, window: 2000, request: func(c, i int) *Command {
			send := sendTo(name("t", c, 0), "KEYS=same", []byte("x"))
			send.Fields = append(send.Fields, Text("producerId", name(escaped[:50], c, i)), Number("sequence", 1))
			return send
		}},
		{name: "readers", most: 25_000, window: 30, request: func(c, i int) *Command {
			return pull(name("g", c, i/5), i%10_000, "sysFlag", PullSubscription, "subscription", "*")
		}},
		{name: "filters", refusal: "more filter expressions", window: 1, request: func(c, i int) *Command {
			return pull(name("g", c, i), 1, "sysFlag", PullSubscription, "expressionType", ExpressionSQL92, "subscription", fmt.Sprint(sql, "b=", 1000*c+i))
		}},
		{name: "routes", refusal: "memory allows", window: 1, namesrv: true, request: func(c, i int) *Command {
			return request(RegisterBroker, "clusterName", "c", "brokerName", name("b", c, i), "brokerAddr", "127.0.0.1:1", "brokerId", 0).
				WithBody(Marshal(Registration{Table: TopicTable{Topics: routes}}))
		}},
		{name: "settings", refusal: "settings", window: 1, namesrv: true, request: func(c, i int) *Command {
			return request(PutKVConfig, "namespace", "n", "key", name("k", c, i), "value", escaped)
		}},
		{name: "batches that expand", most: 3, window: 3, request: func(c, _ int) *Command {
			send := sendTo(name("t", c, 0), "KEYS=same;pad="+strings.Repeat("x", 4500), tinyMessages)
			send.Fields = append(send.Fields, Text("m", "true"))
			return send
		}},
		{name: "large replies", most: 3, window: 3, request: func(c, i int) *Command {
			return []*Command{
				request(QueryMessage, "topic", name("t", c, 0), "key", "same", "maxNum", 1000, "beginTimestamp", 0, "endTimestamp", 1<<62),
				request(GetConsumeStats, "consumerGroup", "g", "topicList", strings.Repeat("wide;", 10_000)), request(GetAllGroupConfig),
			}[i]
		}},
		// From here on, a connection may have only one small request waiting.
		{name: "held pulls", refusal: "no memory for more waiting", window: 20_000, request: func(int, int) *Command {
			return pull("held", 2, "sysFlag", PullSubscription|PullMayHold, "subscription", "*", "suspendTimeoutMillis", 60_000)
		}},
		{name: "large messages", most: 6, window: 6, request: func(c, _ int) *Command { return sendTo(name("t", c, 0), "", make([]byte, 4<<20)) }},
		{name: "large windows of compression", most: 3, window: 3, request: func(c, _ int) *Command {
			// A Zstandard frame with a window of 64 MiB, which repeats a byte for 60 MiB.
			const block, lastBlock = "\x02\x00\x10x", "\x03\x00\x10x"
			body := "\x28\xb5\x2f\xfd\x00\x80" + strings.Repeat(block, 479) + lastBlock
			return request(SendMessageV2, "a", "p", "b", name("t", c, 0), "e", 0, "f", message.SysCompressed|message.SysCodecZstd, "g", 0, "h", 0).WithBody([]byte(body))
		}},
	}
}

// TestGreedyClients fills every part of the state that clients can grow, one on top of the other.
func TestGreedyClients(t *testing.T) {
	g := procstest.Start(t, procs.Options{Size: 1, Env: []string{"GOMEMLIMIT=409MiB"}, Flags: []string{"--segment-size", "32MiB", "--client-expiry", "1h"}})
	n := g.Nodes[0]
	must := func(conn *Conn, request *Command) {
		reply, err := conn.Call(t.Context(), request)
		require.NoError(t, err)
		require.NoError(t, reply.Err())
	}
	must(dialNode(t, n.BrokerAddr), makeTopic("wide", 10_000))
	for _, greed := range greeds() {
		addr, start := n.BrokerAddr, time.Now()
		if greed.namesrv {
			addr = n.NamesrvAddr
		}
		taken := make([]int, greedyClients)
		var clients sync.WaitGroup
		for client := range greedyClients {
			conn := dialNode(t, addr)
			clients.Go(func() { taken[client] = greed.run(t, conn, client) })
			if greed.refusal != "" { // each takes all that those before it have left
				clients.Wait()
			}
		}
		clients.Wait()
		t.Logf("%s: %v requests in %.1f s, and a peak of %d MiB", greed.name, taken, time.Since(start).Seconds(), peakMemory(t, n)>>20)
	}

	polite := dialNode(t, n.BrokerAddr)
	for _, request := range []*Command{
		makeTopic("polite", 8), beat("polite", "polite", "a"), commitTo("polite", "polite", 0),
		sendTo("polite", "TRAN_MSG=true;PGROUP=p", []byte("x")), sendTo(message.RetryTopicPrefix+"polite", "DELAY=3", []byte("x")),
	} {
		must(polite, request)
	}
	peak := peakMemory(t, n)
	n.Kill()
	procstest.Up(t, g)
	must(dialNode(t, n.BrokerAddr), sendTo("polite", "", []byte("x")))
	t.Logf("the node peaked at %d MiB, and at %d MiB when it started again", peak>>20, peakMemory(t, n)>>20)
	require.Less(t, max(peak, peakMemory(t, n)), memoryCap)
}
