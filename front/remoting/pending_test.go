package remotingfront_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

const retryTopic = message.RetryTopicPrefix + shopGroup

var halfProperties = []string{"TRAN_MSG=true", "PGROUP=" + shopGroup}

// flood sends count messages without waiting in between, and returns how many were stored and the last refusal.
func (k *rawConn) flood(topic string, count, size int, properties ...string) (stored int, refusal *remoting.Command) {
	replies, header := make(chan *remoting.Command, count), sendFields(topic, properties...)
	for range count {
		request := remoting.NewCommand(remoting.SendMessageV2).WithBody(make([]byte, size))
		for i := 0; i < len(header); i += 2 {
			request.Fields = append(request.Fields, remoting.Text(fmt.Sprint(header[i]), fmt.Sprint(header[i+1])))
		}
		k.conn.WaitWritable()
		_, err := k.conn.Go(request, func(reply *remoting.Command, _ error) { replies <- reply })
		require.NoError(k.t, err)
	}
	for range count {
		if reply := <-replies; reply.Code == remoting.Success {
			stored++
		} else {
			refusal = reply
		}
	}
	return stored, refusal
}

func (c *testCluster) sdk() *client.Client {
	mq, err := client.Connect(c.ctx(), c.nodes[c.leader()].NamesrvAddr)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = mq.Close() })
	return mq
}

func (c *testCluster) find(mq *client.Client, filter client.PendingFilter, limit int) client.PendingList {
	lists, err := mq.FindPending(c.ctx(), filter, limit)
	require.NoError(c.t, err)
	return lists[0]
}

func counts(list client.PendingList) [2]int { return [2]int{list.TimerCount, list.TransactionCount} }

func TestAFloodOfPendingMessagesLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		topic      string
		properties []string
	}{
		"timers":       {"noisy", []string{"TIMER_DELAY_SEC=100"}},
		"transactions": {"noisy", halfProperties},
		"retries":      {message.RetryTopicPrefix + "noisy", []string{"DELAY=18"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 1, func(o *node.Options) { o.Memory = 2 << 20 })
			k := c.dial(c.leader())
			k.putTopic(tc.topic, 1)
			stored, refusal := k.flood(tc.topic, 9000, 1, tc.properties...)
			require.Equal(t, remoting.ServiceNotAvailable, refusal.Code)
			require.Contains(t, refusal.Remark, "noisy is at its limit")
			require.LessOrEqual(t, stored, 8192)

			k.sendBack(k.send("plain").position, 0)
			k.send("later", "TIMER_DELAY_SEC=100")
			k.half("half")

			k.must(remoting.DeleteTopicInBroker, nil, "topic", tc.topic)
			require.Equal(t, [2]int{2, 1}, counts(c.find(c.sdk(), client.PendingFilter{}, 1)))
			k.putTopic(tc.topic, 1)
			again, _ := k.flood(tc.topic, stored/2, 1, tc.properties...)
			require.Equal(t, stored/2, again)
		})
	}
}

func TestNothingPendingReachesANewTopicOrGroupOfTheSameName(t *testing.T) {
	c := startCluster(t, 3)
	k := c.dial(c.leader())
	plain := k.send("plain").position
	k.sendBack(plain, 1)
	c.pass(2 * time.Second)
	k.holds(retryTopic, "plain")
	k.sendBack(plain, 1)
	k.send("timer", "TIMER_DELAY_SEC=1")
	half := k.half("half")

	k.must(remoting.DeleteGroup, nil, "groupName", shopGroup) // as mqadmin does for one broker
	k.must(remoting.DeleteTopicInBroker, nil, "topic", ordersTopic)
	k.putTopic(ordersTopic, 1)
	c.killLeader()
	k = c.dial(c.leader())
	k.decide(half, message.SysCommit)
	k.sendBack(k.send("new").position, 2)
	k.send("new timer", "TIMER_DELAY_SEC=2")
	c.pass(time.Minute)
	k.holds(ordersTopic, "new", "new timer")
	k.holds(retryTopic, "new")
}

func TestAFloodDoesNotHoldUpOtherTopicsTimers(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.SegmentSize = 64 << 20 })
	k := c.dial(c.leader())
	const count = 400
	k.putTopic("noisy", 1)
	k.flood("noisy", count, 8<<10, "TIMER_DELAY_SEC=1")
	k.send("quiet", "TIMER_DELAY_SEC=2")
	c.pass(time.Minute)
	quiet := k.holds(ordersTopic, "quiet")[0]
	k.until("the flood has fired", func() bool { return k.offset(remoting.GetMaxOffset, "noisy", 0) == count })
	require.Less(t, quiet.Position, k.read("noisy")[count/8].Position)
}

func TestAFloodDoesNotHoldUpOtherTopicsChecks(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.SegmentSize = 64 << 20 })
	k := c.dial(c.leader())
	const count = 60
	k.putTopic("noisy", 1)
	k.flood("noisy", count, 256<<10, halfProperties...)
	k.half("quiet")
	c.pass(10 * time.Second)
	before := 0
	for k.nextCheck().Topic != ordersTopic {
		before++
	}
	require.Less(t, before, count/2)
}

func TestPendingMessagesAreFoundAndResolvedAcrossPages(t *testing.T) {
	c := startCluster(t, 1, func(o *node.Options) { o.SegmentSize = 64 << 20 })
	k, mq := c.dial(c.leader()), c.sdk()
	k.putTopic("many", 1)
	k.flood("many", 5000, 1, "TIMER_DELAY_SEC=100", "KEYS=crowd")
	k.flood("many", 1200, 1, "TRAN_MSG=true", "PGROUP=others")
	k.send("needle", "TIMER_DELAY_SEC=200", "KEYS=a needle", "UNIQ_KEY=N1")
	k.sendBack(k.send("plain").position, 0)
	k.half("yes", "KEYS=yes")
	k.half("delayed", "KEYS=yes", "TIMER_DELAY_SEC=1")
	k.half("no")

	all := c.find(mq, client.PendingFilter{}, 1100)
	require.Equal(t, [2]int{5002, 1203}, counts(all))
	require.Equal(t, [2]int{1100, 1100}, [2]int{len(all.Timers), len(all.Transactions)})
	require.Equal(t, retryTopic, all.Timers[0].Topic, "the soonest is first")
	for filter, want := range map[client.PendingFilter][2]int{
		{Topic: "many"}: {5000, 1200}, {Topic: ordersTopic}: {1, 3}, {Topic: "none"}: {}, {Group: shopGroup}: {1, 3}, {Key: "crowd"}: {5000, 0},
		{Key: "needle"}: {1, 0}, {Key: "need"}: {}, {ID: "N1"}: {1, 0}, {ID: all.Transactions[7].ID}: {0, 1}, {Topic: "many", Key: "needle"}: {}, {Damaged: true}: {},
	} {
		require.Equal(t, want, counts(c.find(mq, filter, 2)), "%+v", filter)
	}

	resolve := func(want int, do func([]client.PendingList) (int, error), list client.PendingList) {
		got, err := do([]client.PendingList{list})
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	many := c.find(mq, client.PendingFilter{Topic: "many"}, 1)
	k.flood("many", 1, 1, "TIMER_DELAY_SEC=100")
	resolve(5000, func(l []client.PendingList) (int, error) { return mq.CancelPending(c.ctx(), l) }, many)
	resolve(2, func(l []client.PendingList) (int, error) { return mq.CommitPending(c.ctx(), l) }, c.find(mq, client.PendingFilter{Key: "yes"}, 1))
	resolve(1201, func(l []client.PendingList) (int, error) { return mq.RollBackPending(c.ctx(), l) }, all)
	c.pass(time.Hour)
	k.holds(ordersTopic, "plain", "yes", "delayed", "needle")
	k.until("the timer sent after the list fires", func() bool { return k.offset(remoting.GetMaxOffset, "many", 0) > 0 })
	require.Len(t, k.read("many"), 1)
}

// rot changes a byte of a text wherever a node's segments have it.
func (c *testCluster) rot(name, text string) {
	c.until("the node has the text", func() (found bool) {
		paths, _ := filepath.Glob(filepath.Join(c.nodes[name].DataDir, "*.seg"))
		for _, path := range paths {
			data, _ := os.ReadFile(path)
			if at := bytes.Index(data, []byte(text)); at >= 0 {
				f, err := os.OpenFile(path, os.O_WRONLY, 0)
				require.NoError(c.t, err)
				_, err = f.WriteAt([]byte("#"), int64(at))
				require.NoError(c.t, err)
				require.NoError(c.t, f.Close())
				found = true
			}
		}
		return found
	})
}

func (c *testCluster) metrics() string {
	reply, err := http.Get("http://" + c.nodes[c.leader()].HTTPAddr + "/metrics")
	require.NoError(c.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(c.t, err)
	return string(text)
}

// startWithRot has a timer and a half message whose bodies are damaged on some nodes, which are all down.
func startWithRot(t *testing.T, size int, damaged ...string) *testCluster {
	ports, err := procs.Reserve(size)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	c := startCluster(t, size, func(o *node.Options) {
		o.RetentionSize, o.HTTPAddr = 256<<10, ports.Addr(int(o.ID[1]-'0'))
	})
	for i := range size {
		o := c.nodes[fmt.Sprint("n", i)]
		o.HTTPAddr = ports.Addr(i)
		c.nodes[o.ID] = o
	}
	k := c.dial(c.leader())
	k.send("rotten timer", "TIMER_DELAY_SEC=10", "KEYS=bad", "UNIQ_KEY=T1")
	k.half("rotten half")
	k.send("whole", "TIMER_DELAY_SEC=20")
	k.putTopic("filler", 1)
	for range 3 {
		k.flood("filler", 1, 40<<10)
	}
	for name := range c.nodes {
		c.until("the segment is sealed", func() bool {
			sealed, _ := filepath.Glob(filepath.Join(c.nodes[name].DataDir, "*.ckp"))
			return len(sealed) >= 2
		})
	}
	for name := range c.nodes {
		require.NoError(t, c.Kill(name))
	}
	for _, name := range damaged {
		c.rot(name, "rotten timer")
		c.rot(name, "rotten half")
	}
	return c
}

func TestADamagedPendingMessageIsReportedAndStopsNothing(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{{"n0"}, {"n0", "n1", "n2"}} {
		t.Run(fmt.Sprint(len(names), " nodes"), func(t *testing.T) {
			c := startWithRot(t, len(names), names...)
			require.NoError(t, c.Restart(c.ctx(), names...))
			k := c.dial(c.leader())
			c.pass(time.Minute)
			k.holds(ordersTopic, "whole")
			reported := func() []client.PendingList {
				list := c.find(c.sdk(), client.PendingFilter{Damaged: true}, 5)
				require.Equal(t, [2]int{1, 1}, counts(list))
				require.Equal(t, []string{ordersTopic, "T1", "bad"}, []string{list.Timers[0].Topic, list.Timers[0].ID, list.Timers[0].Keys})
				require.Regexp(t, `keelmq_pending_damaged\S* 2\n`, c.metrics())
				return []client.PendingList{list}
			}
			reported()
			require.Contains(t, c.logged(), "cannot read a pending message")
			k.outliveRetention()
			k.outliveRetention() // the remains are carried too
			require.Contains(t, c.logged(), "a pending message is lost")

			mq, lists := c.sdk(), reported()
			committed, err := mq.CommitPending(c.ctx(), lists)
			require.NoError(t, err)
			cancelled, err := mq.CancelPending(c.ctx(), lists)
			require.NoError(t, err)
			rolledBack, err := mq.RollBackPending(c.ctx(), lists)
			require.NoError(t, err)
			require.Equal(t, []int{0, 1, 1}, []int{committed, cancelled, rolledBack})
			require.Regexp(t, `keelmq_pending_damaged\S* 0\n`, c.metrics())
			require.Empty(t, k.read(ordersTopic))
		})
	}
}

func TestADamagedTimerWaitsForTheMemberThatHasItWhole(t *testing.T) {
	c := startWithRot(t, 3, "n0", "n1")
	require.NoError(t, c.Restart(c.ctx(), "n0", "n1"))
	k := c.dial(c.leader())
	c.until("retention waits", func() bool {
		k.flood("filler", 1, 4<<10)
		return strings.Contains(c.logged(), "a member that may have it whole does not answer")
	})
	require.NoError(t, c.Restart(c.ctx(), "n2"))
	k.outliveRetention()
	c.pass(time.Minute)
	k.until("both fire", func() bool { return len(k.read(ordersTopic)) == 2 })
	require.ElementsMatch(t, []string{"rotten timer", "whole"}, bodiesOf(k.read(ordersTopic)))
}
