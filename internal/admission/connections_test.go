package admission

import (
	"bytes"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
)

const (
	never = time.Hour
	// minChunk is the least that a connection reads into.
	minChunk = 2 << 10
)

// budgeted is a server within Connections. It replies with as many bytes as the field "n" asks for.
type budgeted struct {
	*Connections
	t        *testing.T
	listener net.Listener
}

func newBudgeted(t *testing.T, memory int64, timeouts timeouts) *budgeted {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := &budgeted{NewConnections(Plan{Frames: memory}, 1024, 0, hclog.NewNullLogger()), t, listener}
	b.timeouts = timeouts
	go b.Run(t.Context().Done())
	t.Cleanup(func() {
		listener.Close()
		b.eventually(func() bool { return b.count() == 0 && b.used() == 0 && b.unsent.Used() == 0 }, "all is given back")
	})
	return b
}

func (b *budgeted) eventually(condition func() bool, what string) {
	require.Eventually(b.t, condition, time.Minute, 5*time.Millisecond, what)
}

func (b *budgeted) used() int {
	b.clients.mu.Lock()
	defer b.clients.mu.Unlock()
	return b.clients.used
}

// connect returns the client's socket, the server's side, and why that ended.
func (b *budgeted) connect() (net.Conn, *Meter, <-chan error) {
	client, err := net.Dial("tcp", b.listener.Addr().String())
	require.NoError(b.t, err)
	b.t.Cleanup(func() { client.Close() })
	socket, err := b.listener.Accept()
	require.NoError(b.t, err)
	c, ended := remoting.NewConn(socket), make(chan error, 1)
	meter := b.Client(socket, c)
	c.SetMeter(meter)
	go func() {
		ended <- c.Serve(func(request *remoting.Command) {
			c.WaitWritable()
			header := request.Reader()
			c.Reply(request, remoting.OK(remoting.Number("got", len(request.Body))).WithBody(make([]byte, header.Int32Or("n", 0))))
		})
	}()
	return client, meter, ended
}

func frameOf(body, reply int) []byte {
	return remoting.AppendFrame(nil, remoting.NewCommand(remoting.SendMessage, remoting.Number("n", reply)).WithBody(make([]byte, body)))
}

func exchange(t *testing.T, socket net.Conn, body int) {
	_, err := socket.Write(frameOf(body, 0))
	assert.NoError(t, err)
	if reply, err := remoting.NewReader(socket).Read(); assert.NoError(t, err) {
		assert.Equal(t, remoting.Number("got", body).Value, reply.Fields.Get("got"))
	}
}

func causeOf(t *testing.T, ended <-chan error) Cause {
	err := <-ended
	eviction, ok := errors.AsType[*Eviction](err)
	require.True(t, ok, "%v", err)
	return eviction.Cause
}

func TestIdleConnectionsAndEndlessFramesAreClosed(t *testing.T) {
	t.Parallel()
	_, _, idle := newBudgeted(t, 1<<20, timeouts{idle: time.Second, frame: never, stall: never}).connect()
	socket, _, slow := newBudgeted(t, 1<<20, timeouts{idle: never, frame: time.Second, stall: never}).connect()
	go func() {
		for _, b := range frameOf(1<<20, 0) {
			if _, err := socket.Write([]byte{b}); err != nil {
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
	}()
	require.Equal(t, CauseIdle, causeOf(t, idle))
	require.Equal(t, CauseSlowFrame, causeOf(t, slow))
}

func anyWriter() bool {
	stacks := make([]byte, 1<<20)
	return bytes.Contains(stacks[:runtime.Stack(stacks, true)], []byte("writeLoop"))
}

// It is not parallel, since it looks at all goroutines.
func TestAQuietConnectionKeepsNeitherItsChunkNorItsWriter(t *testing.T) {
	b := newBudgeted(t, 64<<20, timeouts{idle: never, frame: never, stall: never})
	socket, c, _ := b.connect()
	exchange(t, socket, 1<<20)
	b.eventually(func() bool { return b.used() == 0 && c.Chunk() == minChunk && !anyWriter() }, "it rests")
	exchange(t, socket, 1<<20)
}

func TestALengthFieldReservesNothing(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, 64<<20, timeouts{idle: never, frame: never, stall: never})
	socket, c, _ := b.connect()
	_, err := socket.Write(frameOf(15<<20, 0)[:1000])
	require.NoError(t, err)
	b.eventually(func() bool { return c.need.Load() > 15<<20 }, "it waits for the rest")
	require.Equal(t, minChunk, c.Chunk())
}

func TestLargeFramesQueueWithinTheBudget(t *testing.T) {
	t.Parallel()
	const budget, body = 1 << 20, 2 << 20
	b := newBudgeted(t, budget, timeouts{idle: never, frame: never, stall: never})
	var senders sync.WaitGroup
	for range 16 {
		socket, _, _ := b.connect()
		senders.Go(func() {
			for range 3 {
				exchange(t, socket, body)
				assert.LessOrEqual(t, b.used(), budget+body)
			}
		})
	}
	senders.Wait()
}

func TestAStalledFrameIsClosedOnlyWhenItIsInTheWay(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, 1<<20, timeouts{idle: never, frame: never, stall: time.Second})
	stalled, c, ended := b.connect()
	_, err := stalled.Write(frameOf(4<<20, 0)[:3<<20])
	require.NoError(t, err)
	b.eventually(func() bool { return c.received.Load() == 3<<20 }, "it is read")
	other, _, _ := b.connect()
	exchange(t, other, 4<<10)
	require.Empty(t, ended)
	exchange(t, other, 2<<20)
	require.Equal(t, CauseSlowFrame, causeOf(t, ended))
}

func TestTheFirstBytesOfAFrameTakeNoShare(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, minChunk, timeouts{idle: never, frame: never, stall: never})
	stalled, c, _ := b.connect()
	_, err := stalled.Write(frameOf(4<<20, 0)[:freeChunk/2])
	require.NoError(t, err)
	b.eventually(func() bool { return c.have.Load() == freeChunk/2 }, "it is read")
	require.Zero(t, b.used())
	other, _, _ := b.connect()
	exchange(t, other, 2<<20)
}

func TestAClientThatNeverReadsIsClosedWhenMemoryIsShort(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, 1<<20, timeouts{idle: never, frame: never, stall: time.Second})
	deaf, _, ended := b.connect()
	for range 32 {
		_, err := deaf.Write(frameOf(0, 2<<20))
		require.NoError(t, err)
	}
	b.eventually(b.unsent.Exceeded, "its replies pile up")
	other, _, _ := b.connect()
	exchange(t, other, 10)
	require.Equal(t, CauseUnread, causeOf(t, ended))
	n, _ := io.Copy(io.Discard, deaf)
	require.Less(t, n, int64(32*2<<20))
}
