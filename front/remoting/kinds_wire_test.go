package remotingfront_test

import (
	"bytes"
	"context"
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
	kindsTopic    = "orders"
	kindsGroup    = "shop"
	kindsPatience = 60 * time.Second
	kindsDay      = 24 * time.Hour
)

// kindsCluster is real nodes whose wall clock stands still until the test moves it.
type kindsCluster struct {
	*keelmqtest.Cluster
	t     *testing.T
	nodes map[string]node.Options
	clock atomic.Int64

	mu  sync.Mutex
	log bytes.Buffer
}

func kindsStart(t *testing.T, size int, options ...keelmqtest.Option) *kindsCluster {
	t.Parallel()
	c := &kindsCluster{t: t, nodes: map[string]node.Options{}}
	c.clock.Store(time.Now().UnixMilli())
	defaults := func(o *node.Options) {
		o.FS, o.LeaderIdle, o.SegmentSize, o.Retention = faultfs.New(), 2*time.Second, 64<<10, 1000*kindsDay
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
	c.dial(c.leader()).putTopic(kindsTopic, 1)
	return c
}

func (c *kindsCluster) ctx() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), kindsPatience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *kindsCluster) pass(d time.Duration) { c.clock.Add(d.Milliseconds()) }

func (c *kindsCluster) logged() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.String()
}

func (c *kindsCluster) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(kindsPatience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(c.t, time.Now().Before(deadline), "still waiting until %s", what)
	}
}

func (c *kindsCluster) leader() string {
	name, err := c.Leader(c.ctx())
	require.NoError(c.t, err)
	return name
}

func (c *kindsCluster) follower() string {
	leader := c.leader()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.nodes)), func(name string) bool { return name == leader })[0]
}

func (c *kindsCluster) killLeader() {
	_, err := c.KillLeader(c.ctx())
	require.NoError(c.t, err)
	c.leader()
}

// kindsConn is a client that speaks the protocol itself.
type kindsConn struct {
	*kindsCluster
	conn   *remoting.Conn
	checks chan message.Record
}

func (c *kindsCluster) dial(name string) *kindsConn {
	k := &kindsConn{kindsCluster: c, checks: make(chan message.Record, 100)}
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
func (k *kindsConn) call(code remoting.Code, body []byte, header ...any) *remoting.Command {
	k.t.Helper()
	request := remoting.NewCommand(code).WithBody(body)
	for pair := range slices.Chunk(header, 2) {
		request.Fields = append(request.Fields, remoting.Text(fmt.Sprint(pair[0]), fmt.Sprint(pair[1])))
	}
	reply, err := k.conn.Call(k.ctx(), request)
	require.NoError(k.t, err)
	return reply
}

func (k *kindsConn) must(code remoting.Code, body []byte, header ...any) *remoting.Command {
	k.t.Helper()
	reply := k.call(code, body, header...)
	require.NoError(k.t, reply.Err())
	return reply
}

func (k *kindsConn) putTopic(topic string, queues int) {
	k.must(remoting.UpdateTopic, nil, "topic", topic, "readQueueNums", queues, "writeQueueNums", queues, "perm", message.PermReadWrite)
}

// kindsHeader is that of a send to queue 0, with properties given as name=value.
func kindsHeader(topic string, properties ...string) []any {
	text := strings.ReplaceAll(strings.Join(properties, "\x02"), "=", "\x01")
	return []any{"a", kindsGroup, "b", topic, "e", 0, "f", 0, "g", 0, "h", 0, "i", text}
}

type kindsReceipt struct {
	position int64
	handle   string
}

func (k *kindsConn) receipt(reply *remoting.Command) kindsReceipt {
	_, position, err := message.ParseMessageID(reply.Fields.Get("msgId"))
	require.NoError(k.t, err)
	return kindsReceipt{position, reply.Fields.Get("recallHandle")}
}

func (k *kindsConn) send(body string, properties ...string) kindsReceipt {
	k.t.Helper()
	return k.receipt(k.must(remoting.SendMessageV2, []byte(body), kindsHeader(kindsTopic, properties...)...))
}

func (k *kindsConn) half(body string, properties ...string) int64 {
	k.t.Helper()
	header := kindsHeader(kindsTopic, append(properties, "TRAN_MSG=true", "PGROUP="+kindsGroup)...)
	header[slices.Index(header, any("f"))+1] = message.SysPrepared
	return k.receipt(k.must(remoting.SendMessageV2, []byte(body), header...)).position
}

func (k *kindsConn) decide(position int64, decisions ...int) {
	k.t.Helper()
	for _, decision := range decisions {
		k.must(remoting.EndTransaction, nil, "producerGroup", kindsGroup, "commitLogOffset", position, "commitOrRollback", decision)
	}
}

func (k *kindsConn) nextCheck() message.Record {
	k.t.Helper()
	k.until("a check-back comes", func() bool { return len(k.checks) > 0 })
	return <-k.checks
}

func (k *kindsConn) beProducer(id string) {
	k.must(remoting.Heartbeat, remoting.Marshal(remoting.HeartbeatData{ClientID: id, Producers: []remoting.ProducerData{{Group: kindsGroup}}}))
}

func (k *kindsConn) join(id string, model remoting.Enum, subscriptions ...remoting.Subscription) {
	k.must(remoting.Heartbeat, remoting.Marshal(remoting.HeartbeatData{ClientID: id, Consumers: []remoting.ConsumerData{
		{Group: kindsGroup, MessageModel: model, ConsumeFrom: remoting.ConsumeFromLast, Subscriptions: subscriptions},
	}}))
}

func (k *kindsConn) sendBack(position int64, level int, header ...any) {
	k.t.Helper()
	k.must(remoting.SendMessageBack, nil, append(header, "offset", position, "group", kindsGroup, "delayLevel", level)...)
}

func (k *kindsConn) recall(handle string) remoting.Code {
	return k.call(remoting.RecallMessage, nil, "topic", kindsTopic, "recallHandle", handle).Code
}

// lock sends LockQueues or UnlockQueues for queue 0, and reports whether the client now holds it.
func (k *kindsConn) lock(code remoting.Code, clientID string) bool {
	queues := []remoting.Queue{{BrokerName: "broker-a", Topic: kindsTopic}}
	reply := k.must(code, remoting.Marshal(remoting.LockRequest{Group: kindsGroup, ClientID: clientID, Queues: queues}))
	return bytes.Contains(reply.Body, []byte(kindsTopic))
}

func (k *kindsConn) offset(code remoting.Code, topic string, queue int, header ...any) int64 {
	k.t.Helper()
	fields := k.must(code, nil, append(header, "topic", topic, "queueId", queue, "consumerGroup", kindsGroup)...).Reader()
	return fields.Int64("offset")
}

func (k *kindsConn) decode(body []byte) (records []message.Record) {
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
func (k *kindsConn) read(topic string) []message.Record {
	return k.decode(k.call(remoting.PullMessage, nil, "consumerGroup", "reader", "topic", topic, "queueId", 0, "maxMsgNums", 4096,
		"queueOffset", k.offset(remoting.GetMinOffset, topic, 0), "sysFlag", remoting.PullSubscription, "subscription", "*").Body)
}

func kindsBodies(records []message.Record) (bodies []string) {
	for _, r := range records {
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

// holds waits until a topic has as many messages as want, and checks that it has those.
func (k *kindsConn) holds(topic string, want ...string) (records []message.Record) {
	k.t.Helper()
	k.until(fmt.Sprint(topic, " holds ", want), func() bool {
		records = k.read(topic)
		return len(records) >= len(want)
	})
	require.Equal(k.t, want, kindsBodies(records))
	return records
}

// settleTimers returns once all timers that are due have fired. They fire in order,
// so it waits for one more, which moves the clock by a millisecond.
func (k *kindsConn) settleTimers() {
	k.putTopic("marks", 1)
	before := k.offset(remoting.GetMaxOffset, "marks", 0)
	k.must(remoting.SendMessageV2, []byte("mark"), kindsHeader("marks", fmt.Sprint("TIMER_DELIVER_MS=", k.clock.Load()+1))...)
	k.pass(time.Millisecond)
	k.until("a timer fires", func() bool { return k.offset(remoting.GetMaxOffset, "marks", 0) > before })
}

// outliveRetention sends filler until all that was sent before has expired.
func (k *kindsConn) outliveRetention() {
	k.putTopic("filler", 1)
	before := k.offset(remoting.GetMaxOffset, "filler", 0)
	k.until("retention passes", func() bool {
		k.must(remoting.SendMessageV2, make([]byte, 16<<10), kindsHeader("filler")...)
		return k.offset(remoting.GetMinOffset, "filler", 0) > before
	})
}
