package core

import (
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// smallDisk is one node with segments of 4 MiB on a file system of its own, and a client of its topic t.
type smallDisk struct {
	t     *testing.T
	group *procs.Group
	conn  *remoting.Conn
}

// onSmallDisk returns nil if the test has run in another process.
func onSmallDisk(t *testing.T, size string) *smallDisk {
	if !mayMount(t) {
		return nil
	}
	dir := t.TempDir()
	require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	d := &smallDisk{t: t, group: procstest.New(t, procs.Options{Size: 1, Flags: []string{"--segment-size", "4MiB", "--leader-idle", "3s"}})}
	t.Cleanup(func() {
		d.group.Kill()
		require.NoError(t, syscall.Unmount(dir, 0))
	})
	d.restart("--data", filepath.Join(dir, "data"))
	require.NoError(t, d.send(1, "").Err())
	return d
}

func (d *smallDisk) restart(flags ...string) {
	d.group.Kill()
	n := d.group.Nodes[0]
	n.Flags = append(n.Flags, flags...)
	procstest.Up(d.t, d.group)
	var err error
	d.conn, err = remoting.Dial(d.t.Context(), n.BrokerAddr, nil)
	require.NoError(d.t, err)
}

func (d *smallDisk) ask(code remoting.Code, body []byte, fields ...remoting.Field) *remoting.Command {
	fields = append(fields, remoting.Text("topic", "t"), remoting.Text("consumerGroup", "g"), remoting.Text("producerGroup", "p"), remoting.Number("queueId", 0))
	reply, err := d.conn.Call(d.t.Context(), remoting.NewCommand(code, fields...).WithBody(body))
	if err != nil {
		return remoting.ErrorReply(err)
	}
	return reply
}

func (d *smallDisk) send(size int, properties message.Properties) *remoting.Command {
	return d.ask(remoting.SendMessage, make([]byte, size), remoting.Text("defaultTopic", message.TemplateTopic), remoting.Text("properties", string(properties)),
		remoting.Number("sysFlag", 0), remoting.Number("bornTimestamp", 0), remoting.Number("flag", 0))
}

// repeat requires that many requests to succeed, 64 at a time.
func (d *smallDisk) repeat(count int64, request func(i int64) *remoting.Command) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for range 64 {
		wg.Go(func() {
			for i := next.Add(1); i <= count && !d.t.Failed(); i = next.Add(1) {
				assert.NoError(d.t, request(i-1).Err(), "request %d", i)
			}
		})
	}
	wg.Wait()
	require.False(d.t, d.t.Failed())
}

// fill sends until that is refused, and returns how many were stored.
func (d *smallDisk) fill() (stored int64) {
	for d.send(64<<10, "").Code == remoting.Success {
		stored++
	}
	return stored
}

func (d *smallDisk) bound(code remoting.Code) int64 {
	header := d.ask(code, nil).Reader()
	return header.Int64("offset")
}

func (d *smallDisk) eventually(condition func() bool) {
	require.Eventually(d.t, condition, 2*time.Minute, 50*time.Millisecond)
}

func TestDiskCaseUnchangedOffsets(t *testing.T) {
	d := onSmallDisk(t, "48m")
	if d == nil {
		return
	}
	d.repeat(690_000, func(int64) *remoting.Command {
		return d.ask(remoting.UpdateConsumerOffset, nil, remoting.Number("commitOffset", 1))
	})
	d.restart()
	require.NoError(t, d.send(1, "").Err())
}

func TestDiskCaseCarriedTimers(t *testing.T) {
	d := onSmallDisk(t, "256m")
	if d == nil {
		return
	}
	d.repeat(306_000, func(int64) *remoting.Command {
		return d.send(10, message.Properties("").With("TIMER_DELAY_SEC", "2592000"))
	})
	end := 1 + d.fill()
	d.restart("--retention", "2s")
	d.eventually(func() bool { return d.bound(remoting.GetMinOffset) == end })
	d.restart("--retention", "1h")
	d.eventually(func() bool { return d.send(64<<10, "").Code == remoting.Success })
	require.Contains(t, string(d.ask(remoting.GetOverview, nil).Body), ":306000")
}

func TestDiskCaseCommittedHalfMessages(t *testing.T) {
	d := onSmallDisk(t, "232m")
	if d == nil {
		return
	}
	const size, count = 16 << 10, 53 << 20 / (16 << 10)
	var ids [count]string
	d.repeat(count, func(i int64) *remoting.Command {
		reply := d.send(size, message.Properties("").With(message.PropertyTransaction, "true").With(message.PropertyProducerGroup, "p"))
		ids[i] = reply.Fields.Get("msgId")
		return reply
	})
	stored := 1 + d.fill()
	d.repeat(count, func(i int64) *remoting.Command {
		position := ids[i][len(ids[i])-16:]
		at, err := strconv.ParseInt(position, 16, 64)
		assert.NoError(t, err)
		return d.ask(remoting.EndTransaction, nil, remoting.Number("commitLogOffset", at), remoting.Number("tranStateTableOffset", 0),
			remoting.Number("commitOrRollback", message.SysCommit))
	})
	d.restart()
	require.Equal(t, stored+count, d.bound(remoting.GetMaxOffset))
}
