package core

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/internal/grpctest"
)

const topicGRPC, topicGRPCPolite = "grpc", "grpc-polite"

// grpcCrowd is the part of a crowd that speaks gRPC.
type grpcCrowd struct {
	*crowd
	addr string
}

// dial returns a client that is closed when the crowd leaves, and that reconnects by itself until then.
func (c grpcCrowd) dial(options ...grpc.DialOption) *grpctest.Client {
	client := grpctest.Dial(c.t, c.addr, options...)
	context.AfterFunc(c.ctx, func() { client.Conn.Close() })
	return client
}

// idle opens connections, each with a producer's standing stream.
func (c grpcCrowd) idle(count int) {
	for range count {
		_, _, err := c.dial().Start(grpctest.Publishing(topicGRPC))
		assert.NoError(c.t, err)
	}
}

// sharedRequest is a codec that sends the same bytes in every call, so that a flood costs this process no memory.
type sharedRequest []byte

func (sharedRequest) Name() string { return "proto" }
func (r sharedRequest) Marshal(any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(r)}, nil
}

func (sharedRequest) Unmarshal(data mem.BufferSlice, response any) error {
	return proto.Unmarshal(data.Materialize(), response.(proto.Message))
}

// flood keeps that many sends open on each of some connections, and counts those that are stored.
func (c grpcCrowd) flood(connections, calls, size int, options ...grpc.DialOption) *atomic.Int64 {
	request, err := proto.Marshal(&v2.SendMessageRequest{Messages: []*v2.Message{grpctest.Message(topicGRPC, string(filler[:size]))}})
	assert.NoError(c.t, err)
	stored := new(atomic.Int64)
	for range connections {
		client := c.dial(options...)
		for range calls {
			c.group.Go(func() {
				for c.ctx.Err() == nil {
					response, _ := client.SendMessage(client.Context(), nil, grpc.ForceCodecV2(sharedRequest(request)))
					if response.GetStatus().GetCode() == v2.Code_OK {
						stored.Add(1)
					} else {
						c.pause(100 * time.Millisecond)
					}
				}
			})
		}
	}
	return stored
}

// stallingConn writes no more after its first MiB, until it is closed.
type stallingConn struct {
	net.Conn
	written int
	open    context.Context
	close   context.CancelFunc
}

func (s *stallingConn) Write(data []byte) (int, error) {
	if s.written += len(data); s.written > 1<<20 {
		<-s.open.Done()
	}
	return s.Conn.Write(data)
}

func (s *stallingConn) Read(into []byte) (int, error) {
	n, err := s.Conn.Read(into)
	if err != nil {
		s.close()
	}
	return n, err
}

// stall opens connections that stop within a send of 4 MiB.
func (c grpcCrowd) stall(count int) {
	c.flood(count, 1, 4<<20, grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		conn := &stallingConn{Conn: socket}
		conn.open, conn.close = context.WithCancel(c.ctx)
		return conn, err
	}))
}

// neverRead opens connections that each receive the backlog for several groups, and read none of it.
func (c grpcCrowd) neverRead(count int) {
	for i := range count {
		client := c.dial(grpc.WithStaticStreamWindowSize(64 << 10))
		c.group.Go(func() {
			for round := 0; c.pause(500 * time.Millisecond); round++ {
				_, _ = client.ReceiveMessage(client.Context(), grpctest.Receiving(fmt.Sprint("deaf-", i, "-", round%8), topicBacklog, time.Second))
			}
		})
	}
}

// polite sends, receives and acknowledges one message after another, and counts its rounds.
func (c grpcCrowd) polite() *atomic.Int64 {
	client, rounds := c.dial(), new(atomic.Int64)
	exchange := func() error {
		sent := grpctest.Message(topicGRPCPolite, string(filler[:1<<10]))
		stored, err := client.SendMessage(client.Context(), &v2.SendMessageRequest{Messages: []*v2.Message{sent}})
		if stored.GetStatus().GetCode() != v2.Code_OK {
			return fmt.Errorf("send: %v, %w", stored, err)
		}
		status, got, err := client.TryReceive(client.Context(), grpctest.Receiving("polite", topicGRPCPolite, patience))
		if len(got) != 1 || got[0].SystemProperties.MessageId != sent.SystemProperties.MessageId {
			return fmt.Errorf("receive: %d messages, %v, %w", len(got), status, err)
		}
		acked, err := client.AckMessage(client.Context(), grpctest.Acking("polite", got...))
		if acked.GetStatus().GetCode() != v2.Code_OK {
			return fmt.Errorf("acknowledge: %v, %w", acked, err)
		}
		return nil
	}
	c.group.Go(func() {
		for c.pause(10 * time.Millisecond) {
			if err := exchange(); err != nil && c.ctx.Err() == nil {
				c.t.Errorf("a polite gRPC client failed: %v", err)
				return
			}
			rounds.Add(1)
		}
	})
	return rounds
}
