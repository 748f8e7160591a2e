// Package perf measures real keelmq processes. Each benchmark is one whole
// experiment, so run them with -benchtime 1x on a quiet machine.
package perf

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	kindsConnections = 4
	kindsInFlight    = 256
	kindsGroup       = "perf"
)

// kindsRig is a group of nodes with default settings, and a connection to its leader.
type kindsRig struct {
	*testing.B
	group  *procs.Group
	leader *procs.Node
	conn   *remoting.Conn
}

func kindsStart(b *testing.B, size int) *kindsRig {
	r := &kindsRig{B: b, group: procstest.Start(b, procs.Options{Size: size})}
	r.leader = procstest.Leader(b, r.group)
	r.conn = r.dial()
	return r
}

func (r *kindsRig) dial() *remoting.Conn {
	conn, err := remoting.Dial(r.Context(), r.leader.BrokerAddr, nil)
	require.NoError(r, err)
	r.Cleanup(conn.Close)
	return conn
}

func (r *kindsRig) call(code remoting.Code, fields ...remoting.Field) *remoting.Command {
	reply, err := r.conn.Call(r.Context(), remoting.NewCommand(code, fields...))
	require.NoError(r, err)
	return reply
}

// topic creates a topic with one queue.
func (r *kindsRig) topic(name string) string {
	require.NoError(r, r.call(remoting.UpdateTopic, remoting.Text("topic", name),
		remoting.Number("readQueueNums", 1), remoting.Number("writeQueueNums", 1), remoting.Number("perm", message.PermReadWrite)).Err())
	return name
}

func (r *kindsRig) length(topic string) int64 {
	fields := r.call(remoting.GetMaxOffset, remoting.Text("topic", topic), remoting.Number("queueId", 0)).Reader()
	return fields.Int64("offset")
}

// pull waits for messages from offset on, and returns them and the next offset.
func (r *kindsRig) pull(topic string, offset int64, kind, expression string) (records []message.Record, next int64) {
	reply := r.call(remoting.PullMessage, remoting.Text("consumerGroup", kindsGroup), remoting.Text("topic", topic), remoting.Number("queueId", 0),
		remoting.Number("queueOffset", offset), remoting.Number("maxMsgNums", 1024), remoting.Number("suspendTimeoutMillis", 60_000),
		remoting.Number("sysFlag", remoting.PullSubscription|remoting.PullMayHold), remoting.Text("expressionType", kind), remoting.Text("subscription", expression))
	require.Contains(r, []remoting.Code{remoting.Success, remoting.PullRetryImmediately}, reply.Code, reply.Remark)
	fields := reply.Reader()
	return r.decode(reply.Body), fields.Int64("nextBeginOffset")
}

func (r *kindsRig) decode(body []byte) (records []message.Record) {
	for len(body) > 0 {
		var record message.Record
		var err error
		if body, err = record.Decode(body); err != nil {
			r.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func kindsUniqueKey(i int64) message.Properties {
	return message.Properties(fmt.Sprintf("UNIQ_KEY\x01%032X\x02", i))
}

func kindsSend(topic string, sysFlag int, properties message.Properties, body []byte) *remoting.Command {
	return remoting.NewCommand(remoting.SendMessageV2, remoting.Text("a", kindsGroup), remoting.Text("b", topic), remoting.Text("e", "0"),
		remoting.Number("f", sysFlag), remoting.Text("g", "0"), remoting.Text("h", "0"), remoting.Text("i", string(properties))).WithBody(body)
}

// load keeps requests in flight until next returns nil, and returns how many
// succeeded. then, if not nil, sees each reply.
func (r *kindsRig) load(inFlight int, next func(i int64) *remoting.Command, then func(*remoting.Conn, *remoting.Command)) int64 {
	var issued, succeeded atomic.Int64
	var senders sync.WaitGroup
	var send func(*remoting.Conn)
	fail := func(err error) {
		r.Error(err)
		senders.Done()
	}
	send = func(conn *remoting.Conn) {
		request := next(issued.Add(1) - 1)
		if request == nil {
			senders.Done()
			return
		}
		_, err := conn.Go(request, func(reply *remoting.Command, err error) {
			if err == nil {
				err = reply.Err()
			}
			if err != nil {
				fail(err)
				return
			}
			if succeeded.Add(1); then != nil {
				then(conn, reply)
			}
			send(conn)
		})
		if err != nil {
			fail(err)
		}
	}
	senders.Add(inFlight)
	for range kindsConnections {
		conn := r.dial()
		for range inFlight / kindsConnections {
			send(conn)
		}
	}
	if senders.Wait(); r.Failed() {
		r.FailNow()
	}
	return succeeded.Load()
}

// sendAll sends count messages of 100 bytes.
func (r *kindsRig) sendAll(topic string, count int64, properties func(i int64) message.Properties) {
	body := make([]byte, 100)
	r.load(4*kindsInFlight, func(i int64) *remoting.Command {
		if i >= count {
			return nil
		}
		return kindsSend(topic, 0, properties(i), body)
	}, nil)
}

// residentMiB returns each node's resident memory.
func (r *kindsRig) residentMiB() (sizes []float64) {
	for _, n := range r.group.Nodes {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Process().Pid()))
		require.NoError(r, err)
		_, line, _ := strings.Cut(string(text), "VmRSS:")
		var kib float64
		_, err = fmt.Sscan(line, &kib)
		require.NoError(r, err)
		sizes = append(sizes, kib/1024)
	}
	return sizes
}

func (r *kindsRig) term() uint64 {
	status, err := r.leader.Status(r.Context())
	require.NoError(r, err)
	return status.Term
}

func (r *kindsRig) reportTimes(name string, times []time.Duration) {
	slices.Sort(times)
	for label, i := range map[string]int{"p50": len(times) / 2, "p99": len(times) * 99 / 100, "max": len(times) - 1} {
		r.ReportMetric(times[i].Seconds()*1000, name+"-"+label+"-ms")
	}
}
