package datacmd_test

import (
	"context"
	"io"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// wire is a consumer of queue 0 that speaks the protocol itself.
type wire struct {
	t     *testing.T
	conn  *remoting.Conn
	group string
}

func (c *cluster) wire(group string) wire {
	conn, err := remoting.Dial(c.t.Context(), c.Nodes[0].BrokerAddr, nil)
	require.NoError(c.t, err)
	c.t.Cleanup(conn.Close)
	return wire{c.t, conn, group}
}

func (w wire) call(request *remoting.Command) *remoting.Command {
	request.Fields = append(request.Fields, remoting.Text("consumerGroup", w.group), remoting.Text("topic", topic), remoting.Number("queueId", 0))
	reply, err := w.conn.Call(w.t.Context(), request)
	require.NoError(w.t, err)
	return reply
}

func (w wire) commit(offset int) error {
	return w.call(remoting.NewCommand(remoting.UpdateConsumerOffset, remoting.Number("commitOffset", offset))).Err()
}

func pullRequest(offset, sysFlag int) *remoting.Command {
	return remoting.NewCommand(remoting.PullMessage, remoting.Number("queueOffset", offset), remoting.Number("maxMsgNums", 100),
		remoting.Number("sysFlag", sysFlag|remoting.PullSubscription), remoting.Number("commitOffset", offset))
}

func (w wire) pull(offset, sysFlag int) (remoting.Code, string) {
	reply := w.call(pullRequest(offset, sysFlag))
	return reply.Code, reply.Fields.Get("nextBeginOffset")
}

// shortBodies collects the offsets of the messages that a test sends after a restore.
type shortBodies struct {
	mu      sync.Mutex
	highest int64
	offsets map[int64]bool
}

func (s *shortBodies) handle(_ context.Context, d *client.Delivery) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.highest = max(s.highest, d.Offset)
	if len(d.Body) < 100 {
		s.offsets[d.Offset] = true
	}
	return nil
}

func (s *shortBodies) await(t *testing.T, highest int64, count int) {
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.highest == highest && len(s.offsets) == count
	}, patience, 10*time.Millisecond)
}

func TestRunningConsumersGetAllThatFollowsARestore(t *testing.T) {
	for _, command := range []string{"restore", "recover"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1).up()
			n, saved := c.Nodes[0], filepath.Join(t.TempDir(), "saved")
			c.send(5, 100)
			require.NoError(t, c.wire("known").commit(3))
			if command == "restore" {
				c.backup(saved)
			} else {
				n.Kill()
				saved = copyOf(t, n.DataDir)
				c.up()
			}
			c.send(5, 100)

			mq := c.connect()
			var running []*shortBodies
			for _, open := range []func() (*client.Consumer, error){
				func() (*client.Consumer, error) {
					return mq.NewConsumer(t.Context(), "sdk", topic, client.WithStart(client.Earliest()))
				},
				func() (*client.Consumer, error) {
					return mq.NewReader(t.Context(), topic, client.WithStart(client.Earliest()))
				},
			} {
				consumer, err := open()
				require.NoError(t, err)
				defer consumer.Close()
				got := &shortBodies{offsets: map[int64]bool{}}
				go func() { _ = consumer.Run(t.Context(), got.handle) }()
				got.await(t, 9, 0)
				running = append(running, got)
			}
			n.Kill()

			// The new life outgrows every position while it is out of the consumers' reach.
			hidden := newCluster(t, 1)
			if n.DataDir = saved; command == "restore" {
				n.DataDir = filepath.Join(t.TempDir(), "restored")
				succeeds(t, "restore", saved, "--data", n.DataDir, "--id", n.Name)
			} else {
				succeeds(t, "recover", saved, "--alone", "--yes")
			}
			hidden.Nodes[0].DataDir, hidden.sent = n.DataDir, 5
			hidden.up().send(20, 10)
			hidden.Kill()
			c.up()

			for _, got := range running {
				got.await(t, 24, 20)
			}
			for group, resume := range map[string]string{"known": "3", "younger-than-the-backup": "5"} {
				w := c.wire(group)
				require.ErrorContains(t, w.commit(10), "restored")
				code, next := w.pull(10, remoting.PullCommitOffset)
				require.Equal(t, [2]any{remoting.PullOffsetMoved, resume}, [2]any{code, next})
				code, next = w.pull(5, 0)
				require.Equal(t, [2]any{remoting.Success, "25"}, [2]any{code, next})
				require.NoError(t, w.commit(25))
			}
			manual := c.wire("manual") // only its commit shows that it is no tool
			require.Error(t, manual.commit(10))
			code, _ := manual.pull(10, 0)
			require.Equal(t, remoting.PullOffsetMoved, code)
			code, _ = c.wire("tool").pull(10, 0)
			require.Equal(t, remoting.Success, code)
		})
	}
}

func TestWhatFormat1AcceptedHarmsNoConsumer(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1).up()
	c.send(1, 10)
	c.Kill()
	replica, err := fsm.Open(fsm.Options{FS: store.OS{}, Dir: c.Nodes[0].DataDir})
	require.NoError(t, err)
	commands := make(fsm.Commands, fsm.EntryHeaderSize).CommitOffset("billing", topic, 0, 5).
		Append(&message.Record{Topic: topic}).Append(&message.Record{Topic: topic, Body: []byte("plain"), SysFlag: message.SysCompressed})
	fsm.FinishEntry(commands, time.Now().UnixMilli(), false)
	last := replica.Log().Last()
	require.NoError(t, replica.Append([]store.Entry{{Index: last.Index + 1, Term: last.Term, Kind: fsm.EntryCommands, Data: commands}}))
	_, err = replica.Commit(last.Index + 1)
	require.NoError(t, err)
	require.NoError(t, replica.Close())

	c.up().send(5, 10) // past the stored offset
	w := c.wire("billing")
	require.Equal(t, "0", w.call(remoting.NewCommand(remoting.QueryConsumerOffset)).Fields.Get("offset"))

	request := pullRequest(0, 0)
	request.Language = remoting.LanguageJava
	var records [3]message.Record
	rest := w.call(request).Body
	for i := range records {
		rest, err = records[i].Decode(rest)
		require.NoError(t, err)
	}
	size, err := message.Expand(io.Discard, records[1].Body, records[1].SysFlag)
	require.NoError(t, err, "Java can take an empty body only in this form")
	require.Zero(t, size)
	require.NotZero(t, records[1].SysFlag&message.SysCompressed)
	require.Equal(t, "plain", string(records[2].Body))
	require.Zero(t, records[2].SysFlag)
}
