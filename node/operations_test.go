package node_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/front/web/console"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

const operatorPatience = 30 * time.Second

// operator works on a cluster that has the topic "orders", with one queue.
type operator struct {
	*testing.T
	*client.Client
	ctx     context.Context
	cluster *keelmqtest.Cluster
	nodes   map[string]node.Options
}

func operate(t *testing.T, start func(testing.TB, ...keelmqtest.Option) *keelmqtest.Cluster, adjust func(*node.Options)) operator {
	t.Parallel()
	o := operator{T: t, ctx: t.Context(), nodes: map[string]node.Options{}}
	ports, err := procs.Reserve(3)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	o.cluster = start(t, adjust, func(opts *node.Options) {
		opts.HTTPAddr = ports.Addr(len(o.nodes))
		o.nodes[opts.ID] = *opts
	})
	o.Client = o.cluster.Client()
	require.NoError(t, o.CreateTopic(o.ctx, "orders", client.TopicSettings{Queues: 1}))
	return o
}

func (o operator) send(count int, m client.Message) {
	p, err := o.NewProducer(o.ctx)
	require.NoError(o, err)
	defer p.Close()
	for range count {
		_, err := p.Send(o.ctx, m)
		require.NoError(o, err)
	}
}

var order = client.Message{Topic: "orders", Body: []byte("an order")}

// fetch makes an HTTP request of n0. headers is names and values in turn.
func (o operator) fetch(method, path, body string, headers ...string) (int, string) {
	request, err := http.NewRequestWithContext(o.ctx, method, "http://"+o.nodes["n0"].HTTPAddr+path, strings.NewReader(body))
	require.NoError(o, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(request)
	require.NoError(o, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(o, err)
	return response.StatusCode, string(text)
}

// awaitMetric waits for a series that has some label, with a value that matches a pattern.
func (o operator) awaitMetric(name, label, value string) {
	o.Helper()
	series := regexp.MustCompile(fmt.Sprintf(`(?m)^%s\{.*%s.*\} %s$`, name, regexp.QuoteMeta(label), value))
	for deadline := time.Now().Add(operatorPatience); ; time.Sleep(20 * time.Millisecond) {
		_, text := o.fetch("GET", "/metrics", "")
		if series.MatchString(text) {
			return
		}
		require.True(o, time.Now().Before(deadline), "no %v among %q", series, regexp.MustCompile(name+`\{.*`).FindAllString(text, -1))
	}
}

const heldOffsets = `{{"brokerName":"broker-a","queueId":0,"topic":"orders"}:7}`

// member is a consumer of group "billing" that does only what a test tells it to.
type member struct {
	operator
	conn *remoting.Conn
}

func (o operator) join(id, tags string) member {
	leader, err := o.cluster.Leader(o.ctx)
	require.NoError(o, err)
	socket, err := net.Dial("tcp", o.nodes[leader].BrokerAddr)
	require.NoError(o, err)
	m := member{o, remoting.NewConn(socket)}
	go func() {
		_ = m.conn.Serve(func(request *remoting.Command) {
			if request.Code == remoting.GetConsumerStatusOfOwner {
				m.conn.Reply(request, remoting.OK().WithBody([]byte(`{"messageQueueTable":`+heldOffsets+`}`)))
			}
		})
	}()
	o.Cleanup(m.conn.Close)
	require.NoError(o, m.call(remoting.NewCommand(remoting.Heartbeat).WithBody(remoting.Marshal(remoting.HeartbeatData{ClientID: id, Consumers: []remoting.ConsumerData{{
		Group: "billing", MessageModel: remoting.Clustering, Subscriptions: []remoting.Subscription{{Topic: "orders", Expression: tags}},
	}}}))).Err())
	return m
}

func (m member) call(request *remoting.Command) *remoting.Command {
	ctx, cancel := context.WithTimeout(m.ctx, operatorPatience)
	defer cancel()
	request.Fields = append(request.Fields, remoting.Text("consumerGroup", "billing"), remoting.Text("topic", "orders"), remoting.Text("queueId", "0"))
	reply, err := m.conn.Call(ctx, request)
	require.NoError(m, err)
	return reply
}

func (m member) commit(offset int) {
	require.NoError(m, m.call(remoting.NewCommand(remoting.UpdateConsumerOffset, remoting.Number("commitOffset", offset))).Err())
}

// pull returns the reply's code and next offset.
func (m member) pull(offset int) string {
	reply := m.call(remoting.NewCommand(remoting.PullMessage, remoting.Number("queueOffset", offset), remoting.Text("maxMsgNums", "32"), remoting.Text("sysFlag", "0")))
	return fmt.Sprint(reply.Code, " ", reply.Fields.Get("nextBeginOffset"))
}

func (o operator) place() remoting.GroupQueue {
	parts, err := o.Group(o.ctx, "billing")
	require.NoError(o, err)
	return parts[0].Queues[len(parts[0].Queues)-1]
}

func (o operator) reset(to client.Position) {
	moves, err := o.PlanReset(o.ctx, "billing", "orders", client.AllQueues, to)
	require.NoError(o, err)
	require.NoError(o, o.Reset(o.ctx, "billing", moves))
}

func TestResetOutlastsLateCommitsAndTheLeader(t *testing.T) {
	o := operate(t, keelmqtest.StartCluster, func(opts *node.Options) { opts.LeaderIdle = 2 * time.Second })
	o.send(10, order)
	m := o.join("a", "*")
	m.commit(10)
	o.reset(client.AtOffset(4))
	m.commit(10)
	require.Equal(t, "21 4", m.pull(10))

	_, err := o.cluster.KillLeader(o.ctx)
	require.NoError(t, err)
	require.True(t, o.place().Resetting)
	m = o.join("a", "*")
	m.commit(10)
	require.EqualValues(t, 4, o.place().Committed)
	require.Equal(t, "21 4", m.pull(10))
	require.Equal(t, "0 10", m.pull(4))
	m.commit(6)
	require.EqualValues(t, 6, o.place().Committed)
	require.Equal(t, "a", o.place().Owner)

	// A consumer that has fetched everything, and is stuck, already pulls where a skip leads.
	o.reset(client.Latest())
	require.Equal(t, "21 10", m.pull(10))
	m.commit(6)
	require.Equal(t, "19 10", m.pull(10))
	require.EqualValues(t, 10, o.place().Committed)
	require.False(t, o.place().Resetting)
}

func TestMetrics(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(*node.Options) {})
	o.send(5, order)
	o.send(2, client.Message{Topic: "orders", Body: []byte("later"), Delay: time.Hour})
	m := o.join("a", "*")
	m.pull(0)
	m.commit(2)
	o.join("b", "paid")
	o.awaitMetric("rocketmq_messages_in_total", `message_type="normal",node_id="broker-a",node_type="broker",topic="orders"`, "5")
	o.awaitMetric("rocketmq_messages_out_total", `consumer_group="billing"`, "5")
	o.awaitMetric("rocketmq_consumer_lag_messages", `topic="orders"`, "3")
	o.awaitMetric("rocketmq_consumer_ready_messages", `topic="orders"`, "3")
	o.awaitMetric("rocketmq_consumer_inflight_messages", `topic="orders"`, "0")
	o.awaitMetric("rocketmq_consumer_lag_latency_milliseconds", `topic="orders"`, `[1-9]\d*`)
	o.awaitMetric("rocketmq_consumer_connections", `consumer_group="billing"`, "2")
	o.awaitMetric("keelmq_pending_timers", "", "2")
	o.awaitMetric("keelmq_subscription_conflict", `consumer_group="billing"`, "1")

	rules, err := os.ReadFile("../packaging/alerts.yml")
	require.NoError(t, err)
	_, text := o.fetch("GET", "/metrics", "")
	for _, name := range regexp.MustCompile(`(keelmq|rocketmq)_\w+`).FindAllString(string(rules), -1) {
		aboutFollowers := name == "keelmq_member_reachable" || name == "keelmq_replication_lag_entries"
		assert.True(t, aboutFollowers || strings.Contains(text, "\n"+name+"{"), "an alert uses %s, which is not served", name)
	}
}

// These are the requests of RocketMQ's exporter and dashboard that no mqadmin command under test makes.
func TestMonitoringRequests(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(*node.Options) {})
	o.send(3, order)
	m := o.join("a", "*")
	beat := remoting.HeartbeatData{ClientID: "p", Producers: []remoting.ProducerData{{Group: "shop"}}}
	require.NoError(t, m.call(remoting.NewCommand(remoting.Heartbeat).WithBody(remoting.Marshal(beat))).Err())
	for code, want := range map[remoting.Code]string{
		remoting.GetAllProducers:         `"shop":\[\{"clientId":"p","remoteIP":"127.0.0.1:\d+","language":"GO"`,
		remoting.GetSystemTopicsOfBroker: `"RMQ_SYS_TRACE_TOPIC"`,
		remoting.GetTopicsOfGroup:        `^\{"topicList":\["orders"\]\}$`,
		remoting.GetConsumeTimeSpan:      `"topic":"orders"\},"minTimeStamp":\d{13},"maxTimeStamp":\d{13}`,
		remoting.GetConsumerStatus:       regexp.QuoteMeta(`{"consumerTable":{"a":` + heldOffsets + `}}`),
		remoting.GetStatsData:            `"statsDay":\{"sum":3,`,
		remoting.GetBrokerRuntimeInfo:    `"commitLogDirCapacity":"Total : [\d.]+ \w+, Free : [\d.]+ \w+\."`,
	} {
		reply := m.call(remoting.NewCommand(code, remoting.Text("group", "billing"), remoting.Text("statsName", "BROKER_PUT_NUMS")))
		assert.Regexp(t, want, string(reply.Body), "request %d: %s", code, reply.Remark)
	}
}

func TestLossesAreCounted(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(opts *node.Options) { opts.Retention = time.Second })
	o.send(5, order)
	m := o.join("a", "*")
	m.commit(2)
	o.awaitMetric("keelmq_consumer_expired_messages", `topic="orders"`, "3")
	require.Equal(t, "21 5", m.pull(2))
	o.awaitMetric("keelmq_consumer_missed_messages_total", `consumer_group="billing"`, "3")
}

func TestEvictionsAreCounted(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(opts *node.Options) { opts.ScanInterval, opts.ClientExpiry = 100*time.Millisecond, 2*time.Second })
	o.join("a", "*")
	o.awaitMetric("keelmq_client_evictions_total", `role="consumer"`, "1")
}

func TestCreationAndSizeCanBeRestricted(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(opts *node.Options) {
		opts.AutoCreateTopics, opts.AutoCreateGroups, opts.MaxMessageSize = false, false, 1000
	})
	p, err := o.NewProducer(o.ctx)
	require.NoError(t, err)
	_, err = p.Send(o.ctx, client.Message{Topic: "other", Body: []byte("x")})
	assert.ErrorIs(t, err, client.ErrTopicNotFound)
	_, err = p.Send(o.ctx, client.Message{Topic: "orders", Body: make([]byte, 1001)})
	assert.ErrorContains(t, err, "the limit is 1000")
	_, err = o.PlanReset(o.ctx, "billing", "orders", 0, client.Latest())
	assert.ErrorContains(t, err, "does not create groups")
	require.NoError(t, o.CreateGroup(o.ctx, "billing"))
	assert.Equal(t, "19 0", o.join("a", "*").pull(0))
}

func TestTraceIsRead(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(*node.Options) {})
	body := "SubAfter|r1|M1|3|false|k|0|3000|billing;Pub|1000|r|shop|orders|M1|||h|5|1|0|o|true;Pub|1000|r|shop|orders|M2|||h|5|1|0|o|true;Pub;"
	o.send(1, client.Message{Topic: message.TraceTopic, Keys: []string{"M1", "M2"}, Body: []byte(strings.NewReplacer("|", "\x01", ";", "\x02").Replace(body))})
	events, err := o.Trace(o.ctx, "M1")
	require.NoError(t, err)
	assert.Equal(t, []client.TraceEvent{
		{Time: time.UnixMilli(1000), Step: "sent", Group: "shop", Outcome: "ok"},
		{Time: time.UnixMilli(3000), Step: "handled", Group: "billing", Outcome: "failed"},
	}, events)
}

const testMessage = `{"topic": "orders", "body": "hello"}`

func TestConsoleRefusesOtherSites(t *testing.T) {
	o := operate(t, keelmqtest.Start, func(opts *node.Options) { opts.ConsoleHosts = []string{"mq.example"} })
	for _, c := range []struct {
		method, path, header, value string
		want                        int
	}{
		{"POST", "/api/send", "Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"POST", "/api/send", "Sec-Fetch-Site", "same-site", http.StatusForbidden},
		{"POST", "/api/send", "Origin", "http://other.example", http.StatusForbidden},
		{"POST", "/api/send", "Content-Type", "text/plain", http.StatusBadRequest},
		{"POST", "/api/send", "Host", "other.example:9880", http.StatusMisdirectedRequest},
		{"GET", "/api/send", "Accept", "*/*", http.StatusNotFound},
		{"GET", "/api/groups", "Host", "127.0.0.1.other.example", http.StatusMisdirectedRequest},
		{"GET", "/api/groups", "Host", "MQ.example:9880", http.StatusOK},
		{"GET", "/", "Host", "[::1]", http.StatusOK},
		{"GET", "/readyz", "Host", "other.example", http.StatusOK},
		{"POST", "/api/send", "Sec-Fetch-Site", "same-origin", http.StatusOK},
	} {
		status, text := o.fetch(c.method, c.path, testMessage, "Content-Type", "application/json", c.header, c.value)
		assert.Equal(t, c.want, status, "%v: %s", c, text)
	}
	queues, err := o.TopicQueues(o.ctx, "orders")
	require.NoError(t, err)
	assert.EqualValues(t, 1, queues[0].MaxOffset)
}

func TestConsoleModes(t *testing.T) {
	for mode, want := range map[console.Mode][2]int{console.ReadOnly: {http.StatusOK, http.StatusForbidden}, console.Off: {http.StatusNotFound, http.StatusNotFound}} {
		t.Run(string(mode), func(t *testing.T) {
			o := operate(t, keelmqtest.Start, func(opts *node.Options) { opts.Console = mode })
			read, _ := o.fetch("GET", "/api/groups", "")
			write, _ := o.fetch("POST", "/api/send", testMessage, "Content-Type", "application/json")
			assert.Equal(t, want, [2]int{read, write})
		})
	}
}
