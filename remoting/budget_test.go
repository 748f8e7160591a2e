package remoting

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
)

const never = time.Hour

// budgeted is a server on a Budget. It replies with as many bytes as the field "n" asks for.
type budgeted struct {
	*Budget
	t        *testing.T
	listener net.Listener
}

func newBudgeted(t *testing.T, limits Limits) *budgeted {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := &budgeted{NewBudget(limits), t, listener}
	go b.Run(t.Context().Done())
	t.Cleanup(func() {
		listener.Close()
		b.eventually(func() bool { return b.Conns() == 0 && b.used() == 0 && b.unsent.Load() == 0 }, "all is given back")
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
func (b *budgeted) connect() (net.Conn, *Conn, <-chan error) {
	client, err := net.Dial("tcp", b.listener.Addr().String())
	require.NoError(b.t, err)
	b.t.Cleanup(func() { client.Close() })
	socket, err := b.listener.Accept()
	require.NoError(b.t, err)
	c, ended := b.Client(socket), make(chan error, 1)
	go func() {
		ended <- c.Serve(func(request *Command) {
			c.WaitWritable()
			header := request.Reader()
			c.Reply(request, OK(Number("got", len(request.Body))).WithBody(make([]byte, header.Int32Or("n", 0))))
		})
	}()
	return client, c, ended
}

func frameOf(body, reply int) []byte {
	return AppendFrame(nil, NewCommand(SendMessage, Number("n", reply)).WithBody(make([]byte, body)))
}

func exchange(t *testing.T, socket net.Conn, body int) {
	_, err := socket.Write(frameOf(body, 0))
	assert.NoError(t, err)
	if reply, err := NewReader(socket).Read(); assert.NoError(t, err) {
		assert.Equal(t, Number("got", body).Value, reply.Fields.Get("got"))
	}
}

func causeOf(t *testing.T, ended <-chan error) Cause {
	err := <-ended
	eviction, ok := errors.AsType[*Eviction](err)
	require.True(t, ok, "%v", err)
	return eviction.Cause
}

func TestAFieldNameMustFitTheBinaryForm(t *testing.T) {
	for size, want := range map[int]error{maxKeySize: nil, maxKeySize + 1: message.ErrMalformed} {
		_, err := NewReader(bytes.NewReader(AppendFrame(nil, NewCommand(SendMessage, Text(strings.Repeat("k", size), "v"))))).Read()
		require.ErrorIs(t, err, want)
	}
}

func TestIdleConnectionsAndEndlessFramesAreClosed(t *testing.T) {
	t.Parallel()
	_, _, idle := newBudgeted(t, Limits{Bytes: 1 << 20, Idle: time.Second, Frame: never, Stall: never}).connect()
	socket, _, slow := newBudgeted(t, Limits{Bytes: 1 << 20, Idle: never, Frame: time.Second, Stall: never}).connect()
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

func TestAQuietConnectionKeepsNeitherItsChunkNorItsWriter(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, Limits{Bytes: 64 << 20, Idle: never, Frame: never, Stall: never})
	socket, c, _ := b.connect()
	exchange(t, socket, 1<<20)
	b.eventually(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return b.used() == 0 && c.Pinned() == minChunk && !c.writing
	}, "it rests")
	exchange(t, socket, 1<<20)
}

func TestALengthFieldReservesNothing(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, Limits{Bytes: 64 << 20, Idle: never, Frame: never, Stall: never})
	socket, c, _ := b.connect()
	_, err := socket.Write(frameOf(15<<20, 0)[:1000])
	require.NoError(t, err)
	b.eventually(func() bool { return c.account.need.Load() > 15<<20 }, "it waits for the rest")
	require.Equal(t, minChunk, c.Pinned())
}

func TestLargeFramesTakeTurnsWithinTheBudget(t *testing.T) {
	t.Parallel()
	const budget, body = 1 << 20, 2 << 20
	b := newBudgeted(t, Limits{Bytes: budget, Idle: never, Frame: never, Stall: never})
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
	b := newBudgeted(t, Limits{Bytes: 1 << 20, Idle: never, Frame: never, Stall: time.Second})
	stalled, c, ended := b.connect()
	_, err := stalled.Write(frameOf(4<<20, 0)[:3<<20])
	require.NoError(t, err)
	b.eventually(func() bool { return c.account.received.Load() == 3<<20 }, "it is read")
	other, _, _ := b.connect()
	exchange(t, other, 4<<10)
	require.Empty(t, ended)
	exchange(t, other, 2<<20)
	require.Equal(t, CauseSlowFrame, causeOf(t, ended))
}

func TestTheFirstBytesOfAFrameTakeNoTurn(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, Limits{Bytes: minChunk, Idle: never, Frame: never, Stall: never})
	stalled, c, _ := b.connect()
	_, err := stalled.Write(frameOf(4<<20, 0)[:freeChunk/2])
	require.NoError(t, err)
	b.eventually(func() bool { return c.account.have.Load() == freeChunk/2 }, "it is read")
	require.Zero(t, b.used())
	other, _, _ := b.connect()
	exchange(t, other, 2<<20)
}

func TestAClientThatNeverReadsIsClosedWhenMemoryIsShort(t *testing.T) {
	t.Parallel()
	b := newBudgeted(t, Limits{Bytes: 1 << 20, Idle: never, Frame: never, Stall: time.Second})
	deaf, _, ended := b.connect()
	for range 32 {
		_, err := deaf.Write(frameOf(0, 2<<20))
		require.NoError(t, err)
	}
	b.eventually(b.congested, "its replies pile up")
	other, _, _ := b.connect()
	exchange(t, other, 10)
	require.Equal(t, CauseUnread, causeOf(t, ended))
	n, _ := io.Copy(io.Discard, deaf)
	require.Less(t, n, int64(32*2<<20))
}
