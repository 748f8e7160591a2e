package remotingfront_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

const (
	ordersTopic = "orders"
	shopGroup   = "shop"
	patience    = 60 * time.Second
	oneDay      = 24 * time.Hour
)

// testCluster is real nodes whose wall clock stands still until the test moves it.
type testCluster struct {
	*keelmqtest.Cluster
	t     *testing.T
	nodes map[string]node.Options
	clock atomic.Int64

	mu  sync.Mutex
	log bytes.Buffer
}

func startCluster(t *testing.T, size int, options ...keelmqtest.Option) *testCluster {
	t.Parallel()
	c := &testCluster{t: t, nodes: map[string]node.Options{}}
	c.clock.Store(time.Now().UnixMilli())
	defaults := func(o *node.Options) {
		o.FS, o.LeaderIdle, o.SegmentSize, o.Retention = faultfs.New(), 2*time.Second, 64<<10, 1000*oneDay
		o.Clock = func() time.Time { return time.UnixMilli(c.clock.Load()) }
		o.Logger = hclog.New(&hclog.LoggerOptions{Name: o.ID, Output: &c.log, Mutex: &c.mu, Level: hclog.Warn})
	}
	remember := func(o *node.Options) { c.nodes[o.ID] = *o }
	var err error
	c.Cluster, err = keelmqtest.New(c.ctx(), size, slices.Concat([]keelmqtest.Option{defaults}, options, []keelmqtest.Option{remember})...)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, c.Close())
		if t.Failed() {
			t.Log(c.logged())
		}
	})
	c.dial(c.leader()).putTopic(ordersTopic, 1)
	return c
}

func (c *testCluster) ctx() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *testCluster) pass(d time.Duration) { c.clock.Add(d.Milliseconds()) }

func (c *testCluster) logged() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.String()
}

func (c *testCluster) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

func (c *testCluster) leader() string {
	name, err := c.Leader(c.ctx())
	require.NoError(c.t, err)
	return name
}

func (c *testCluster) follower() string {
	leader := c.leader()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodes)), func(name string) bool { return name == leader })[0]
}

func (c *testCluster) killLeader() {
	_, err := c.KillLeader(c.ctx())
	require.NoError(c.t, err)
	c.leader()
}

// rawConn is a client that speaks the protocol itself.
type rawConn struct {
	*testCluster
	conn   *remoting.Conn
	checks chan message.Record
}

func (c *testCluster) dial(name string) *rawConn {
	k := &rawConn{testCluster: c, checks: make(chan message.Record, 100)}
	var err error
	k.conn, err = remoting.Dial(c.ctx(), c.nodes[name].BrokerAddr, func(_ *remoting.Conn, request *remoting.Command) {
		var record message.Record
		if _, err := record.Decode(bytes.Clone(request.Body)); err == nil && request.Code == remoting.CheckTransaction {
			k.checks <- record
		}
	})
	require.NoError(c.t, err)
	c.t.Cleanup(k.conn.Close)
	return k
}

// call takes the header as names and values in turn.
func (k *rawConn) call(code remoting.Code, body []byte, header ...any) *remoting.Command {
	k.t.Helper()
	request := remoting.NewCommand(code).WithBody(body)
	for pair := range slices.Chunk(header, 2) {
		request.Fields = append(request.Fields, remoting.Text(fmt.Sprint(pair[0]), fmt.Sprint(pair[1])))
	}
	reply, err := k.conn.Call(k.ctx(), request)
	require.NoError(k.t, err)
	return reply
}

func (k *rawConn) must(code remoting.Code, body []byte, header ...any) *remoting.Command {
	k.t.Helper()
	reply := k.call(code, body, header...)
	require.NoError(k.t, reply.Err())
	return reply
}

func (k *rawConn) putTopic(topic string, queues int) {
	k.must(remoting.UpdateTopic, nil, "topic", topic, "readQueueNums", queues, "writeQueueNums", queues, "perm", message.PermReadWrite)
}

// sendFields is that of a send to queue 0, with properties given as name=value.
func sendFields(topic string, properties ...string) []any {
	text := strings.ReplaceAll(strings.Join(properties, "\x02"), "=", "\x01")
	return []any{"a", shopGroup, "b", topic, "e", 0, "f", 0, "g", 0, "h", 0, "i", text}
}

type sendReceipt struct {
	position int64
	handle   string
}

func (k *rawConn) receipt(reply *remoting.Command) sendReceipt {
	_, position, err := message.ParseMessageID(reply.Fields.Get("msgId"))
	require.NoError(k.t, err)
	return sendReceipt{position, reply.Fields.Get("recallHandle")}
}

func (k *rawConn) send(body string, properties ...string) sendReceipt {
	k.t.Helper()
	return k.receipt(k.must(remoting.SendMessageV2, []byte(body), sendFields(ordersTopic, properties...)...))
}

func (k *rawConn) half(body string, properties ...string) int64 {
	k.t.Helper()
	header := sendFields(ordersTopic, append(properties, "TRAN_MSG=true", "PGROUP="+shopGroup)...)
	header[slices.Index(header, any("f"))+1] = message.SysPrepared
	return k.receipt(k.must(remoting.SendMessageV2, []byte(body), header...)).position
}

func (k *rawConn) decide(position int64, decisions ...int) {
	k.t.Helper()
	for _, decision := range decisions {
		k.must(remoting.EndTransaction, nil, "producerGroup", shopGroup, "commitLogOffset", position, "commitOrRollback", decision)
	}
}

func (k *rawConn) nextCheck() message.Record {
	k.t.Helper()
	k.until("a check-back comes", func() bool { return len(k.checks) > 0 })
	return <-k.checks
}

func (k *rawConn) beProducer(id string) {
	k.must(remoting.Heartbeat, remoting.Marshal(remoting.HeartbeatData{ClientID: id, Producers: []remoting.ProducerData{{Group: shopGroup}}}))
}

func (k *rawConn) join(id string, model remoting.Enum, subscriptions ...remoting.Subscription) {
	k.must(remoting.Heartbeat, remoting.Marshal(remoting.HeartbeatData{ClientID: id, Consumers: []remoting.ConsumerData{
		{Group: shopGroup, MessageModel: model, ConsumeFrom: remoting.ConsumeFromLast, Subscriptions: subscriptions},
	}}))
}

func (k *rawConn) sendBack(position int64, level int, header ...any) {
	k.t.Helper()
	k.must(remoting.SendMessageBack, nil, append(header, "offset", position, "group", shopGroup, "delayLevel", level)...)
}

func (k *rawConn) recall(handle string) remoting.Code {
	return k.call(remoting.RecallMessage, nil, "topic", ordersTopic, "recallHandle", handle).Code
}

// lock sends LockQueues or UnlockQueues for queue 0, and reports whether the client now holds it.
func (k *rawConn) lock(code remoting.Code, clientID string) bool {
	queues := []remoting.Queue{{BrokerName: "broker-a", Topic: ordersTopic}}
	reply := k.must(code, remoting.Marshal(remoting.LockRequest{Group: shopGroup, ClientID: clientID, Queues: queues}))
	return bytes.Contains(reply.Body, []byte(ordersTopic))
}

func (k *rawConn) offset(code remoting.Code, topic string, queue int, header ...any) int64 {
	k.t.Helper()
	fields := k.must(code, nil, append(header, "topic", topic, "queueId", queue, "consumerGroup", shopGroup)...).Reader()
	return fields.Int64("offset")
}

func (k *rawConn) decode(body []byte) (records []message.Record) {
	for len(body) > 0 {
		var record message.Record
		var err error
		body, err = record.Decode(body)
		require.NoError(k.t, err)
		records = append(records, record)
	}
	return records
}

// read returns all that is in queue 0.
func (k *rawConn) read(topic string) []message.Record {
	return k.decode(k.call(remoting.PullMessage, nil, "consumerGroup", "reader", "topic", topic, "queueId", 0, "maxMsgNums", 4096,
		"queueOffset", k.offset(remoting.GetMinOffset, topic, 0), "sysFlag", remoting.PullSubscription, "subscription", "*").Body)
}

func bodiesOf(records []message.Record) (bodies []string) {
	for _, r := range records {
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

// holds waits until a topic has as many messages as want, and checks that it has those.
func (k *rawConn) holds(topic string, want ...string) (records []message.Record) {
	k.t.Helper()
	k.until(fmt.Sprint(topic, " holds ", want), func() bool {
		records = k.read(topic)
		return len(records) >= len(want)
	})
	require.Equal(k.t, want, bodiesOf(records))
	return records
}

// settleTimers returns once all timers that are due have fired. It moves the clock by a
// millisecond and waits for a timer of its own, so that one that fires early has fired too.
func (k *rawConn) settleTimers() {
	k.putTopic("marks", 1)
	before := k.offset(remoting.GetMaxOffset, "marks", 0)
	k.must(remoting.SendMessageV2, []byte("mark"), sendFields("marks", fmt.Sprint("TIMER_DELIVER_MS=", k.clock.Load()+1))...)
	k.pass(time.Millisecond)
	k.until("a timer fires", func() bool { return k.offset(remoting.GetMaxOffset, "marks", 0) > before })
	// Topics take turns, so the mark can overtake another topic's backlog.
	k.until("no timer is due", func() bool {
		var pending remoting.PendingList
		require.NoError(k.t, json.Unmarshal(k.must(remoting.ListPending, []byte(`{"timers":1}`)).Body, &pending))
		return len(pending.Timers) == 0 || pending.Timers[0].Due > k.clock.Load()
	})
}

// outliveRetention sends filler until all that was sent before has expired.
func (k *rawConn) outliveRetention() {
	k.putTopic("filler", 1)
	before := k.offset(remoting.GetMaxOffset, "filler", 0)
	k.until("retention passes", func() bool {
		k.must(remoting.SendMessageV2, make([]byte, 16<<10), sendFields("filler")...)
		return k.offset(remoting.GetMinOffset, "filler", 0) > before
	})
}
