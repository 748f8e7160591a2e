package e2e

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

// alone starts one node with a topic t, and connects to it.
func alone(t *testing.T, opts procs.Options) (*procs.Node, *peer) {
	t.Parallel()
	opts.Size = 1
	n := procstest.Start(t, opts).Nodes[0]
	c := dial(t, n.BrokerAddr)
	c.must(createTopic("t", 1))
	return n, c
}

func requireRefusal(t *testing.T, reply *Command, code Code, reason string) {
	t.Helper()
	require.NotNil(t, reply)
	require.Equal(t, code, reply.Code, reply.Remark)
	require.Contains(t, reply.Remark, reason)
}

// untilRefused sends requests, window at a time, and returns the first refusal and
// how many succeeded.
func (p *peer) untilRefused(most, window int, request func(i int) *Command) (refusal *Command, succeeded int) {
	for i := 0; i < most && refusal == nil; {
		var replies []<-chan *Command
		for ; len(replies) < window; i++ {
			replies = append(replies, p.later(request(i)))
		}
		for _, coming := range replies {
			if reply := <-coming; reply.Code == Success {
				succeeded++
			} else if refusal == nil {
				refusal = reply
			}
		}
	}
	return refusal, succeeded
}

func TestConnectionsLeaveFilesForTheStore(t *testing.T) {
	n, c := alone(t, procs.Options{
		Binary: "/bin/sh", Args: []string{"-c", `ulimit -n 256 && exec "$0" "$@"`, procstest.Binary(t), "serve"}, Flags: []string{"--segment-size", "64KiB"},
	})
	var others []*peer
	for range 119 {
		others = append(others, dial(t, n.BrokerAddr))
		others[len(others)-1].must(send("t", "x"))
	}
	eventually(t, "one more is told why it is refused", func() bool {
		late := dial(t, n.BrokerAddr)
		if _, err := late.Go(queryOffset("g", "t"), func(reply *Command, _ error) {
			if reply != nil {
				t.Error("a client would misread this:", reply.Remark)
			}
		}); err != nil {
			return false
		}
		reply, err := late.try(send("t", "refused"))
		if err == nil {
			requireRefusal(t, reply, ServiceNotAvailable, "128 connections that its limit of open files allows")
		}
		return err == nil
	})
	for range 300 {
		dial(t, n.BrokerAddr)
	}
	for range 5 {
		c.must(send("t", strings.Repeat("x", 64<<10)))
	}
	require.Len(t, c.readAll("t"), 124)
	require.NotContains(t, logOf(t, n), "too many open files")
	require.Less(t, strings.Count(logOf(t, n), "closed a connection"), 150, "the log is thinned out")
	others[0].Close()
	eventually(t, "there is room again", func() bool {
		late := dial(t, n.BrokerAddr)
		defer late.Close()
		reply, err := late.try(send("t", "x"))
		if err == nil && reply.Code != Success {
			<-late.Done()
		}
		return err == nil && reply.Code == Success
	})
}

func TestOneConnectionCannotTakeAllRoomForHeldPulls(t *testing.T) {
	for reason, limit := range map[string]string{"already has 16384 requests": "off", "no memory for more": "128MiB"} {
		t.Run(limit, func(t *testing.T) {
			n, greedy := alone(t, procs.Options{Env: []string{"GOMEMLIMIT=" + limit}})
			for range 16384 {
				greedy.later(held(pull("t", 0)))
			}
			requireRefusal(t, greedy.ask(held(pull("t", 0))), SystemBusy, reason)
			greedy.must(queryOffset("g", "t"))
			other := dial(t, n.BrokerAddr)
			other.must(createTopic("u", 1))
			waiting := other.later(held(pull("u", 0)))
			other.must(send("u", "x"))
			require.Equal(t, []string{"x"}, bodies(t, <-waiting))
		})
	}
}

func TestTopicsMadeAtOnceStayWithinTheLimitOfQueues(t *testing.T) {
	n, _ := alone(t, procs.Options{})
	replies := make([]*Command, 30)
	var all sync.WaitGroup
	for i := range replies {
		c := dial(t, n.BrokerAddr)
		all.Go(func() { replies[i] = <-c.later(createTopic(fmt.Sprint("t", i), 16384)) })
	}
	all.Wait()
	made := 0
	for _, reply := range replies {
		if made++; reply.Code != Success {
			made--
			requireRefusal(t, reply, NoPermission, "queues")
		}
	}
	require.Equal(t, 200_000/16384, made)
}

func TestWhatClientsCanGrowIsRefusedAtItsLimit(t *testing.T) {
	long, expression := strings.Repeat("x", 256), strings.Repeat("x", 4_000_000)
	beat := func(data HeartbeatData) *Command { return NewCommand(Heartbeat).WithBody(Marshal(data)) }
	producers := make([]ProducerData, 4096)
	for i := range producers {
		producers[i].Group = fmt.Sprint("p", i)
	}
	setting := func(key, value string) *Command {
		return NewCommand(PutKVConfig, Text("namespace", "n"), Text("key", key), Text("value", value))
	}
	half := Text("i", string(message.Properties("").With(message.PropertyTransaction, "true").With(message.PropertyProducerGroup, "p")))
	for _, c := range []struct {
		reason, memory string
		code           Code
		namesrv        bool
		// least succeed, and fewer than window more.
		least, window int
		request       func(i int) *Command
	}{
		{reason: "more consumer groups", memory: "64MiB", code: GroupNotExist, least: 1200, window: 100, request: func(i int) *Command { return commit(fmt.Sprint("g", i), "t", 0) }},
		{reason: "more topics", memory: "64MiB", code: NoPermission, least: 5, window: 1, request: func(i int) *Command { return createTopic(fmt.Sprint("t", i), 1000) }},
		{reason: "limit of pending delayed and transactional", memory: "64MiB", code: ServiceNotAvailable, least: 4 << 20 / 201, window: 1000, request: func(int) *Command {
			return with(send("t", "x"), half)
		}},
		{reason: "more live producers", memory: "409MiB", code: NoPermission, least: 3, window: 1, request: func(i int) *Command {
			return beat(HeartbeatData{ClientID: fmt.Sprint("c", i), Producers: producers})
		}},
		{reason: "more live consumers and subscriptions", memory: "409MiB", code: NoPermission, least: 3, window: 1, request: func(i int) *Command {
			return beat(HeartbeatData{ClientID: "c", Consumers: []ConsumerData{{Group: fmt.Sprint("g", i), Subscriptions: []Subscription{{Topic: "t", Expression: expression[:1<<20]}}}}})
		}},
		{reason: "lack their fields", code: InvalidParameter, window: 1, request: func(int) *Command {
			return NewCommand(Heartbeat).WithBody([]byte(`{"consumerDataSet":[` + strings.Repeat("{},", 100_000) + "{}]}"))
		}},
		{reason: "256 filter servers", code: NoPermission, least: 256, window: 1, request: func(i int) *Command {
			return NewCommand(RegisterFilterServer, Text("filterServerAddr", fmt.Sprint("127.0.0.1:", i+1)))
		}},
		{reason: "64 MiB", code: SystemError, namesrv: true, least: 127, window: 1, request: func(i int) *Command { return setting(fmt.Sprint(i), expression[:128<<10]) }},
		{reason: "the limit is 255", code: InvalidParameter, namesrv: true, window: 1, request: func(int) *Command { return setting(long, "v") }},
		{reason: "producer group has at most 255", code: InvalidParameter, window: 1, request: func(int) *Command {
			return beat(HeartbeatData{ClientID: "c", Producers: []ProducerData{{Group: long}}})
		}},
		{reason: "topic name", code: InvalidParameter, window: 1, request: func(int) *Command { return heartbeat("c", "g", long) }},
		{reason: "at most 4096 groups", code: InvalidParameter, window: 1, request: func(int) *Command {
			return beat(HeartbeatData{ClientID: "c", Producers: producers, Consumers: []ConsumerData{{Group: "g"}}})
		}},
		{reason: "the limit is 4194304", code: InvalidParameter, window: 1, request: func(int) *Command { return NewCommand(Heartbeat).WithBody(make([]byte, 4<<20+1)) }},
		{reason: "at most 64 bytes", code: InvalidParameter, window: 1, request: func(int) *Command {
			return with(send("t", "x"), Text("producerId", long), Text("sequence", "1"))
		}},
		{reason: "the batch would take more than", code: MessageIllegal, window: 1, request: func(int) *Command {
			return with(send("t", strings.Repeat(string((&message.BatchItem{}).Append(nil)), 2000)), Text("m", "true"), tagged(expression[:30_000]))
		}},
	} {
		t.Run(c.reason, func(t *testing.T) {
			n, p := alone(t, procs.Options{Env: []string{"GOMEMLIMIT=" + c.memory}})
			if c.namesrv {
				p = dial(t, n.NamesrvAddr)
			}
			refusal, succeeded := p.untilRefused(c.least+2*c.window, c.window, c.request)
			requireRefusal(t, refusal, c.code, c.reason)
			require.GreaterOrEqual(t, succeeded, c.least)
			require.Less(t, succeeded, c.least+c.window)
			other := dial(t, n.BrokerAddr)
			other.must(createTopic("other", 8))
			other.must(heartbeat("other", "other", "other"))
			other.must(commit("other", "other", 0))
			other.must(with(send("other", "x"), half))
			other.must(send("t", "still served"))
		})
	}
}

func TestTheReplyToALargeBatchPassesARelay(t *testing.T) {
	_, followers := roles(t, start(t, 3))
	socket, err := net.Dial("tcp", followers[0].BrokerAddr)
	require.NoError(t, err)
	c := &peer{t: t, Conn: NewPeerConn(socket)} // takes a header of any size, as Java does
	defer c.Close()
	go c.Serve(func(*Command) {}) //nolint:errcheck // it ends with the close
	c.must(createTopic("t", 1))
	const count = 2 * MaxHeaderSize / 32
	reply := c.must(with(send("t", strings.Repeat(string((&message.BatchItem{Body: []byte("x")}).Append(nil)), count)), Text("m", "true")))
	require.Len(t, strings.Split(reply.Fields.Get("msgId"), ","), count)
}
