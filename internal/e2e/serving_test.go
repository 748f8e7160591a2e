package e2e

import (
	"encoding/binary"
	"io"
	"math"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

func TestPullAnswersByOffset(t *testing.T) {
	g := start(t, 1)
	c := dial(t, g.Nodes[0].BrokerAddr)
	for _, tag := range []string{"Aa", "BB", "标签", "BB"} { // the first two collide in Java's hash
		c.must(with(send("t", tag), tagged(tag)))
	}
	for name, want := range map[string]struct {
		request *Command
		code    Code
		next    int64
		bodies  []string
	}{
		"all":           {pull("t", 1), Success, 4, []string{"BB", "标签", "BB"}},
		"a few":         {with(pull("t", 0), Number("maxMsgNums", 2)), Success, 2, []string{"Aa", "BB"}},
		"too big":       {with(pull("t", 0), Number("maxMsgBytes", 1)), Success, 1, []string{"Aa"}},
		"exact tags":    {with(pull("t", 0), Text("subscription", " Aa || 标签")), Success, 4, []string{"Aa", "标签"}},
		"no match":      {with(held(pull("t", 0)), Text("subscription", "x")), PullRetryImmediately, 4, nil},
		"at the end":    {pull("t", 4), PullNotFound, 4, nil},
		"held, in vain": {with(held(pull("t", 4)), Number("suspendTimeoutMillis", 10)), PullNotFound, 4, nil},
		"past the end":  {held(pull("t", 5)), PullOffsetMoved, 4, nil},
		"negative":      {pull("t", -1), PullOffsetMoved, 0, nil},
	} {
		reply := c.ask(want.request)
		require.Equal(t, want.code, reply.Code, name)
		require.Equal(t, want.next, number(t, reply, "nextBeginOffset"), name)
		require.Equal(t, want.bodies, bodies(t, reply), name)
	}
}

func TestHeldPullWakesOnlyForAMatchAndLetsOthersPass(t *testing.T) {
	g := start(t, 3)
	_, followers := roles(t, g)
	c := dial(t, followers[0].BrokerAddr)
	c.must(createTopic("t", 1))
	waiting := c.later(with(held(pull("t", 0)), Text("subscription", "wanted")))
	c.must(queryOffset("g", "t")) // answered before the earlier request
	require.Empty(t, waiting)
	c.must(with(send("t", "no"), tagged("other")))
	c.must(with(send("t", "yes"), tagged("wanted")))
	reply := <-waiting
	if reply.Code == PullRetryImmediately { // its first look came after the first send
		reply = c.ask(with(held(pull("t", 1)), Text("subscription", "wanted")))
	}
	require.Equal(t, []string{"yes"}, bodies(t, reply))
}

func TestBadRequestsGetAReasonAndStoreNothing(t *testing.T) {
	g := start(t, 1)
	c := dial(t, g.Nodes[0].BrokerAddr)
	c.must(createTopic("t", 1))
	item := (&message.BatchItem{Body: []byte("fine")}).Append(nil)
	batch := func(body string) *Command { return with(send("t", body), Text("m", "true")) }
	for reason, request := range map[string]*Command{
		"the limit is 4194304":        send("t", strings.Repeat("x", message.MaxBodySize+1)),
		"the properties have":         with(send("t", "x"), Text("i", strings.Repeat("x", message.MaxPropertiesSize))),
		`field "b" is missing`:        with(send("t", "x"), Text("b", "")),
		`"e" is not a 32-bit integer`: with(send("t", "x"), Text("e", "one")),
		"no queue 9":                  with(send("t", "x"), Number("e", 9)),
		"is not 1 to 127":             send("a/../b", "x"),
		"does not exist":              with(send("new", "x"), Text("c", "t")),
		"message 2 of the batch":      batch(string(item) + string(item[:20])),
		"the batch is empty":          batch(""),
		"is negative":                 commit("g", "t", -5),
		"is not 1 to 120":             commit("bad group", "t", 0),
		"1 to 16384 queues":           createTopic("huge", 1<<30),
		"system topic":                createTopic(message.TemplateTopic, 1),
		"not the expected JSON":       NewCommand(Heartbeat).WithBody([]byte(`{"clientID":`)),
		"a client ID is text":         heartbeat("a\nb", "g", "t"),
		"not found":                   NewCommand(ViewMessageByID, Number("offset", int64(math.MaxInt64))),
		"code 7777 is not supported":  NewCommand(7777),
		"code 9100 is not supported":  NewCommand(EndSession),
	} {
		reply := c.ask(request)
		require.NotEqual(t, Success, reply.Code, reason)
		require.Contains(t, reply.Remark, reason)
	}

	frame := func(size, header uint32, rest string) string {
		return string(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, size), header)) + rest
	}
	for _, garbage := range []string{
		"GET / HTTP/1.1\r\n\r\n", frame(MaxFrameSize+1, 0, ""), frame(6, 3, "{}"), frame(6, 7<<24|2, "{}"), frame(6, 2, "[["), frame(6, 1<<24|2, "xx"),
	} {
		socket, err := net.Dial("tcp", g.Nodes[0].BrokerAddr)
		require.NoError(t, err)
		_, err = io.WriteString(socket, garbage)
		require.NoError(t, err)
		require.NoError(t, socket.SetReadDeadline(time.Now().Add(patience)))
		_, err = socket.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF, "%q", garbage)
		socket.Close()
	}
	c.must(send("t", "only this"))
	require.Equal(t, []string{"only this"}, c.readAll("t"))
}

func TestFirstOffsetAndRetention(t *testing.T) {
	g := start(t, 3, "--retention", "2s")
	leader, followers := roles(t, g)
	c := dial(t, followers[0].BrokerAddr)
	c.must(heartbeat("early", "early", "t"))
	c.must(createTopic("t", 1))
	require.Zero(t, number(t, c.must(queryOffset("late", "t")), "offset"), "nothing has expired")
	require.Equal(t, QueryNotFound, c.ask(with(queryOffset("late", "t"), Text("setZeroIfNotFound", "false"))).Code)
	c.must(send("t", "old"))
	c.must(send("t", "old"))

	// The cluster is idle, and its one segment is far from full.
	minimum := NewCommand(GetMinOffset, Text("topic", "t"), Number("queueId", 0))
	eventually(t, "both have expired", func() bool { return number(t, c.must(minimum), "offset") == 2 })
	require.Equal(t, QueryNotFound, c.ask(queryOffset("late", "t")).Code)
	require.EqualValues(t, 2, number(t, c.must(queryOffset("early", "t")), "offset"))
	reply := c.ask(pull("t", 0))
	require.Equal(t, PullOffsetMoved, reply.Code)
	require.EqualValues(t, 2, number(t, reply, "nextBeginOffset"))
	require.Contains(t, logOf(t, leader), "missed=2")
	eventually(t, "all replicas start at one entry", func() bool {
		first := map[uint64]bool{}
		for _, n := range g.Nodes {
			status, err := n.Status(t.Context())
			if err != nil { // a node gets only a second to answer
				return false
			}
			first[status.FirstIndex] = true
		}
		return len(first) == 1 && !first[1]
	})
}

func TestRetentionBySizeKeepsTheNewest(t *testing.T) {
	g := start(t, 1, "--retention-size", "2MiB")
	c := dial(t, g.Nodes[0].BrokerAddr)
	for range 60 {
		c.must(send("t", strings.Repeat("x", 100<<10)))
	}
	var kept int64
	eventually(t, "the oldest have gone", func() bool {
		kept = 60 - number(t, c.must(NewCommand(GetMinOffset, Text("topic", "t"), Number("queueId", 0))), "offset")
		return kept <= 31
	})
	require.GreaterOrEqual(t, kept, int64(20))
}

func TestRecreatedTopicSharesNothingWithTheDeletedOne(t *testing.T) {
	g := start(t, 1)
	c, names := dial(t, g.Nodes[0].BrokerAddr), dial(t, g.Nodes[0].NamesrvAddr)
	c.must(send("t", "old"))
	c.must(commit("g", "t", 1))
	waiting := c.later(held(pull("t", 1)))
	c.must(NewCommand(DeleteTopicInBroker, Text("topic", "t")))
	require.Equal(t, TopicNotExist, (<-waiting).Code)
	require.Equal(t, TopicNotExist, names.ask(route("t")).Code)
	c.must(send("t", "new"))
	require.Equal(t, []string{"new"}, c.readAll("t"))
	require.Zero(t, number(t, c.must(queryOffset("g", "t")), "offset"))
}
