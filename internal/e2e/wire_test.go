package e2e

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

func TestMain(m *testing.M) { procstest.Main(m) }

// patience only bounds a test that is going to fail.
const patience = time.Minute

// start runs a group on which a busy machine causes no election.
func start(t *testing.T, size int, flags ...string) *procs.Group {
	t.Parallel()
	return startAnother(t, size, flags...)
}

func startAnother(t *testing.T, size int, flags ...string) *procs.Group {
	return procstest.Start(t, procs.Options{Size: size, Flags: append([]string{"--leader-idle", "3s", "--segment-size", "1MiB"}, flags...)})
}

// roles returns the leader and then the followers.
func roles(t testing.TB, g *procs.Group) (leader *procs.Node, followers []*procs.Node) {
	leader = procstest.Leader(t, g)
	for _, n := range g.Nodes {
		if n != leader {
			followers = append(followers, n)
		}
	}
	return leader, followers
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting until "+what)
	}
}

func logOf(t testing.TB, n *procs.Node) string {
	text, err := os.ReadFile(n.LogPath)
	require.NoError(t, err)
	return string(text)
}

// peer is one client connection.
type peer struct {
	*Conn
	t       testing.TB
	notices atomic.Int64 // requests to rebalance
}

func dial(t testing.TB, addr string) *peer {
	p := &peer{t: t}
	conn, err := Dial(t.Context(), addr, func(_ *Conn, request *Command) {
		if request.Code == NotifyConsumersChanged {
			p.notices.Add(1)
		}
	})
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	p.Conn = conn
	return p
}

func (p *peer) try(request *Command) (*Command, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return p.Call(ctx, request)
}

func (p *peer) ask(request *Command) *Command {
	p.t.Helper()
	reply, err := p.try(request)
	require.NoError(p.t, err)
	return reply
}

// must repeats a request that stored nothing, as on a machine too busy to elect in time.
func (p *peer) must(request *Command) (reply *Command) {
	p.t.Helper()
	eventually(p.t, "there is a leader", func() bool {
		reply = p.ask(request)
		return reply.Code != ServiceNotAvailable
	})
	require.NoError(p.t, reply.Err())
	return reply
}

// later sends a request, and returns where its reply will come. A lost connection gives nil.
func (p *peer) later(request *Command) <-chan *Command {
	replies := make(chan *Command, 1)
	_, err := p.Go(request, func(reply *Command, _ error) { replies <- reply })
	require.NoError(p.t, err)
	return replies
}

func (p *peer) closed() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func number(t testing.TB, reply *Command, field string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(reply.Fields.Get(field), 10, 64)
	require.NoError(t, err, "%s of %+v", field, reply)
	return n
}

func body[T any](t testing.TB, reply *Command) (value T) {
	t.Helper()
	require.NoError(t, reply.Err())
	require.NoError(t, Unmarshal(reply.Body, &value))
	return value
}

// with puts fields in front, where they override the request's own.
func with(request *Command, fields ...Field) *Command {
	request.Fields = append(Fields(fields), request.Fields...)
	for i := len(request.Fields) - 1; i >= len(fields); i-- {
		for _, f := range fields {
			if f.Key == request.Fields[i].Key {
				request.Fields = append(request.Fields[:i], request.Fields[i+1:]...)
				break
			}
		}
	}
	return request
}

func createTopic(topic string, queues int) *Command {
	return NewCommand(UpdateTopic, Text("topic", topic), Number("readQueueNums", queues), Number("writeQueueNums", queues), Number("perm", message.PermReadWrite))
}

func send(topic, text string) *Command {
	return NewCommand(SendMessageV2,
		Text("a", "p"), Text("b", topic), Text("c", message.TemplateTopic), Number("d", 4), Number("e", 0), Number("f", 0), Number("g", 1), Number("h", 0),
	).WithBody([]byte(text))
}

func tagged(tag string) Field {
	return Text("i", string(message.Properties("").With(message.PropertyTags, tag)))
}

func pull(topic string, offset int64) *Command {
	return NewCommand(PullMessage,
		Text("consumerGroup", "g"), Text("topic", topic), Number("queueId", 0), Number("queueOffset", offset), Number("maxMsgNums", 1000),
		Number("sysFlag", PullSubscription), Text("subscription", "*"))
}

func held(request *Command) *Command {
	return with(request, Number("sysFlag", PullSubscription|PullMayHold), Number("suspendTimeoutMillis", patience.Milliseconds()))
}

func commit(group, topic string, offset int64) *Command {
	return NewCommand(UpdateConsumerOffset, Text("consumerGroup", group), Text("topic", topic), Number("queueId", 0), Number("commitOffset", offset))
}

func queryOffset(group, topic string) *Command {
	return official(NewCommand(QueryConsumerOffset, Text("consumerGroup", group), Text("topic", topic), Number("queueId", 0)))
}

// official makes a request the official Go client's. Others count as keelmq's SDK, which gets every error.
func official(request *Command) *Command {
	request.Version = 317
	return request
}

func heartbeat(clientID, group, topic string) *Command {
	return NewCommand(Heartbeat).WithBody(Marshal(HeartbeatData{
		ClientID: clientID, Producers: []ProducerData{{Group: "p"}},
		Consumers: []ConsumerData{{Group: group, MessageModel: Clustering, Subscriptions: []Subscription{{Topic: topic, Expression: "*"}}}},
	}))
}

func route(topic string) *Command { return NewCommand(GetRoute, Text("topic", topic)) }

func bodies(t testing.TB, reply *Command) (texts []string) {
	t.Helper()
	for rest := reply.Body; len(rest) > 0; {
		var record message.Record
		var err error
		rest, err = record.Decode(rest)
		require.NoError(t, err)
		texts = append(texts, string(record.Body))
	}
	return texts
}

// readAll returns queue 0 of a topic.
func (p *peer) readAll(topic string) (texts []string) {
	p.t.Helper()
	for {
		reply := p.ask(pull(topic, int64(len(texts))))
		if reply.Code == PullNotFound {
			return texts
		}
		require.Contains(p.t, []Code{Success, PullRetryImmediately}, reply.Code, reply.Remark)
		texts = append(texts, bodies(p.t, reply)...)
	}
}

// members returns a group's client IDs, joined by spaces.
func (p *peer) members(group string) string {
	p.t.Helper()
	reply := p.ask(NewCommand(GetConsumerConns, Text("consumerGroup", group)))
	if reply.Code != Success {
		return ""
	}
	var ids []string
	for _, c := range body[ConsumerConnections](p.t, reply).Connections {
		ids = append(ids, c.ClientID)
	}
	return strings.Join(ids, " ")
}

// repeat sends a request again and again, as a heartbeat, until the test or the connection ends.
func (p *peer) repeat(request *Command) {
	go func() {
		for p.Notify(request) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
}

func transfer(t testing.TB, g *procs.Group, to *procs.Node) {
	t.Helper()
	admin := dial(t, to.BrokerAddr)
	defer admin.Close()
	eventually(t, "the leadership has moved", func() bool {
		admin.ask(NewCommand(TransferLeader, Text("to", to.Name)))
		return procstest.Leader(t, g) == to
	})
}
