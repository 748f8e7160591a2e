package core

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	topicSmall, topicLarge, topicPolite, topicBacklog = "small", "large", "polite", "backlog"
	// patience is how long any answer may take before the test fails.
	patience = time.Minute
)

// filler is the rest of every body, after its stamp.
var filler = make([]byte, message.MaxBodySize)

// crowd is the clients of one node.
type crowd struct {
	t      *testing.T
	addr   string
	ctx    context.Context
	stop   context.CancelFunc
	group  sync.WaitGroup
	stamps atomic.Int32
	acks   *ledger
}

func (c *crowd) leave() {
	c.stop()
	c.group.Wait()
}

func (c *crowd) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
	return c.ctx.Err() == nil
}

// dial returns a socket that is closed when the crowd leaves.
func (c *crowd) dial() (*net.TCPConn, error) {
	socket, err := new(net.Dialer).DialContext(c.ctx, "tcp", c.addr)
	if err != nil {
		return nil, err
	}
	tcp := socket.(*net.TCPConn)
	_ = tcp.SetLinger(0) // so that no port stays taken
	_ = tcp.SetWriteBuffer(128 << 10)
	context.AfterFunc(c.ctx, func() { tcp.Close() })
	return tcp, nil
}

func (c *crowd) mustDial() *net.TCPConn {
	socket, err := c.dial()
	require.NoError(c.t, err)
	return socket
}

// sendFrame returns a send whose body starts with a stamp, which is also its opaque.
func (c *crowd) sendFrame(topic string, size int) net.Buffers {
	request := remoting.NewCommand(remoting.SendMessageV2, remoting.Text("a", "crowd"), remoting.Text("b", topic),
		remoting.Text("e", "0"), remoting.Text("f", "0"), remoting.Text("g", "0"), remoting.Text("h", "0"))
	request.Opaque = c.stamps.Add(1)
	head := remoting.AppendFrame(nil, request.WithBody(binary.BigEndian.AppendUint64(nil, uint64(request.Opaque))))
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+size-8))
	return net.Buffers{head, filler[:size-8]}
}

func pullFrame(topic string, offset int64, count int) []byte {
	return remoting.AppendFrame(nil, remoting.NewCommand(remoting.PullMessage,
		remoting.Text("consumerGroup", "crowd"), remoting.Text("topic", topic), remoting.Text("queueId", "0"),
		remoting.Number("queueOffset", offset), remoting.Number("maxMsgNums", count), remoting.Number("maxMsgBytes", 4<<20),
		remoting.Number("sysFlag", remoting.PullSubscription), remoting.Text("subscription", "*")))
}

func roundTrip(socket net.Conn, frame net.Buffers) (*remoting.Command, error) {
	_ = socket.SetDeadline(time.Now().Add(patience))
	if _, err := frame.WriteTo(socket); err != nil {
		return nil, err
	}
	reply, err := remoting.NewReader(socket).Read()
	if err != nil {
		return nil, err
	}
	return reply, reply.Err()
}

// pullStamps returns the stamps of a page.
func pullStamps(socket net.Conn, topic string, offset int64, count int) (stamps []uint64, err error) {
	reply, err := roundTrip(socket, net.Buffers{pullFrame(topic, offset, count)})
	if err != nil {
		return nil, err
	}
	for rest := reply.Body; len(rest) > 0; {
		var record message.Record
		if rest, err = record.Decode(rest); err != nil {
			return nil, err
		}
		stamps = append(stamps, binary.BigEndian.Uint64(record.Body))
	}
	return stamps, nil
}

// exchange sends a message, and pulls it.
func (c *crowd) exchange(socket net.Conn, topic string, size int) error {
	reply, err := roundTrip(socket, c.sendFrame(topic, size))
	if err != nil {
		return err
	}
	stamps, err := pullStamps(socket, topic, c.acks.add(c.t, topic, reply), 1)
	if err == nil {
		assert.Equal(c.t, []uint64{uint64(reply.Opaque)}, stamps)
	}
	return err
}

// fillBacklog stores a message of 4 MiB, and behind it 4 MiB of small ones.
func (c *crowd) fillBacklog() {
	socket := c.mustDial()
	require.NoError(c.t, c.exchange(socket, topicBacklog, 4<<20))
	for range 256 {
		require.NoError(c.t, c.exchange(socket, topicBacklog, 16<<10))
	}
}

// idle opens connections that then stay silent. The first few have been used.
func (c *crowd) idle(count, used int) (sockets []net.Conn) {
	for range count {
		sockets = append(sockets, c.mustDial())
	}
	var users sync.WaitGroup
	for part := range slices.Chunk(sockets[:used], 20) {
		users.Go(func() {
			for _, socket := range part {
				assert.NoError(c.t, c.exchange(socket, topicSmall, 4<<10))
			}
		})
	}
	users.Wait()
	return sockets
}

// keepAt runs misbehave on each of many connections, and again on a new one
// a second after the node has closed it.
func (c *crowd) keepAt(count int, misbehave func(i int, socket *net.TCPConn)) {
	for i := range count {
		c.group.Go(func() {
			for again := true; again; again = c.pause(time.Second) {
				if socket, err := c.dial(); err == nil {
					misbehave(i, socket)
					socket.Close()
				}
			}
		})
	}
}

// drip sends the start of a 4 MiB frame at once, and the rest at a byte a second.
func (c *crowd) drip(count, start int) {
	frame := slices.Concat(c.sendFrame(topicLarge, 4<<20)...)
	c.keepAt(count, func(_ int, socket *net.TCPConn) {
		_, err := socket.Write(frame[:start])
		for at := start; err == nil && c.pause(time.Second); at++ {
			_, err = socket.Write(frame[at : at+1])
		}
	})
}

// neverRead keeps asking for pages of 4 MiB, of one message or of many.
func (c *crowd) neverRead(count int) {
	c.keepAt(count, func(i int, socket *net.TCPConn) {
		_ = socket.SetReadBuffer(4 << 10)
		pulls := slices.Repeat(pullFrame(topicBacklog, int64(i%2), 1024), 32)
		for _, err := socket.Write(pulls); err == nil && c.pause(time.Second); {
			_, err = socket.Write(pulls)
		}
	})
}

// flood is an open loop with no rate: each connection writes whenever its socket has
// room, whatever is unanswered. To the node that is any load above its capacity.
func (c *crowd) flood(count int, topic string, size int) *atomic.Int64 {
	acknowledged := new(atomic.Int64)
	c.keepAt(count, func(_ int, socket *net.TCPConn) {
		c.group.Go(func() {
			for err := error(nil); err == nil; {
				var frames net.Buffers
				for range max(1, 64<<10/size) {
					frames = append(frames, c.sendFrame(topic, size)...)
				}
				_, err = frames.WriteTo(socket)
			}
		})
		for replies := remoting.NewReader(socket); ; {
			reply, err := replies.Read()
			if err != nil {
				return
			}
			if reply.Code == remoting.Success {
				c.acks.add(c.t, topic, reply)
				acknowledged.Add(1)
			}
		}
	})
	return acknowledged
}

// politeClient has one request in flight, and reads its replies.
type politeClient struct {
	name    string
	rounds  atomic.Int64
	took    []time.Duration
	retries int
}

// polite starts one. If its messages are small it must never see an error. A large
// frame is cut off if this process stalls in it, so then it may try again.
func (c *crowd) polite(name string, size int, redial bool) *politeClient {
	p := &politeClient{name: name}
	c.group.Go(func() {
		var socket *net.TCPConn
		for start := time.Now(); ; {
			var err error
			if socket == nil {
				socket, err = c.dial()
			}
			if err == nil {
				if err = c.exchange(socket, topicPolite, size); err != nil || redial {
					socket.Close()
					socket = nil
				}
			}
			if err != nil && c.ctx.Err() == nil {
				if p.retries++; size > 1<<10 && time.Since(start) < patience {
					continue
				}
				c.t.Errorf("%s: %v", name, err)
				return
			}
			p.took = append(p.took, time.Since(start)) // the last is at least this long
			if p.rounds.Add(1); !c.pause(20 * time.Millisecond) {
				return
			}
			start = time.Now()
		}
	})
	return p
}

func (p *politeClient) String() string {
	took := slices.Sorted(slices.Values(append(p.took, 0)))
	return fmt.Sprintf("%s: %d rounds, %d retries, median %v, longest %v",
		p.name, len(p.took), p.retries, took[len(took)/2].Round(time.Millisecond), took[len(took)-1].Round(time.Millisecond))
}

type place struct {
	topic  string
	offset int64
}

// ledger is the stamp of every acknowledged message.
type ledger struct {
	mu     sync.Mutex
	stamps map[place]uint64
}

func (l *ledger) add(t *testing.T, topic string, reply *remoting.Command) (offset int64) {
	header := reply.Reader()
	at := place{topic, header.Int64("queueOffset")}
	l.mu.Lock()
	defer l.mu.Unlock()
	if other, taken := l.stamps[at]; taken || header.Err != nil {
		t.Errorf("%v was acknowledged for %d and %d: %v", at, other, reply.Opaque, header.Err)
	}
	l.stamps[at] = uint64(reply.Opaque)
	return at.offset
}

// verify reads every acknowledged message.
func (l *ledger) verify(t *testing.T, addr string) {
	socket, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer socket.Close()
	ends, found := map[string]int64{}, 0
	for at := range l.stamps {
		ends[at.topic] = max(ends[at.topic], at.offset+1)
	}
	for topic, end := range ends {
		for offset := int64(0); offset < end; {
			stamps, err := pullStamps(socket, topic, offset, 4096)
			require.NoError(t, err)
			for _, stamp := range stamps {
				want := l.stamps[place{topic, offset}]
				if cmp.Or(want, stamp) != stamp {
					t.Fatalf("offset %d of %s has %d, and %d was acknowledged there", offset, topic, stamp, want)
				}
				if offset++; want != 0 {
					found++
				}
			}
		}
	}
	require.Equal(t, len(l.stamps), found)
	t.Logf("all %d acknowledged messages were read from the next leader", found)
}
