package grpcfront

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// call is one gRPC call, on the node that holds its connection.
type call struct {
	conn   *connection
	stream grpc.ServerStream
	ctx    context.Context
	// token says who makes it, once it is authenticated.
	token string
	// hasTurn is set while its request counts as the connection's large message.
	hasTurn bool
}

func newCall(stream grpc.ServerStream) *call {
	ctx := stream.Context()
	client, _ := peer.FromContext(ctx) // the library always sets it
	return &call{conn: client.AuthInfo.(*connection), stream: stream, ctx: ctx}
}

// header returns one item of the call's metadata, or "".
func (c *call) header(key string) string {
	if values := metadata.ValueFromIncomingContext(c.ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// messageReader is the library's stream. Its documented RecvMsg would take in a message
// of any size before there could be a wait for its memory.
type messageReader interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
}

// read returns the call's next message, or io.EOF. With last, the call must end there: whatever
// followed would stay in memory uncounted. The caller must call endTurn once it has passed the message on.
func (c *call) read(limit int, last bool) ([]byte, error) {
	reader, isKnown := grpc.ServerTransportStreamFromContext(c.ctx).(messageReader)
	if !isKnown {
		return nil, status.Errorf(codes.Internal, "this node cannot read calls with grpc-go %s", grpc.Version)
	}
	var header [5]byte
	if err := reader.ReadMessageHeader(header[:]); err != nil {
		return nil, err
	}
	compressed, size := header[0] != 0, int64(binary.BigEndian.Uint32(header[1:]))
	switch meter := &c.conn.meter; {
	case compressed:
		return nil, status.Error(codes.Unimplemented, "gRPC's own compression is not supported")
	case size > int64(limit):
		return nil, refuse(v2.Code_PAYLOAD_TOO_LARGE, "the request has %d bytes, and the limit is %d", size, limit)
	case meter.IsLarge(int(size)):
		if err := c.awaitTurn(int(size)); err != nil {
			return nil, err
		}
		defer meter.Arrived()
	}
	data, err := reader.Read(int(size))
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the request is cut short: %v", err)
	}
	defer data.Free()
	if last && !errors.Is(reader.ReadMessageHeader(header[:1]), io.EOF) {
		return nil, status.Error(codes.InvalidArgument, "the call does not end with its request")
	}
	return data.Materialize(), nil
}

func (c *call) awaitTurn(size int) error {
	cost, err := c.conn.limits.Admit(min(size, streamWindow))
	if err != nil {
		return err
	}
	defer c.conn.limits.Dismiss(cost)
	err = c.conn.meter.Begin(size)
	c.hasTurn = err == nil
	return err
}

func (c *call) endTurn() {
	if c.hasTurn {
		c.hasTurn = false
		c.conn.meter.End()
	}
}

// command wraps a request of this call for the leader.
func (c *call) command(code remoting.Code, body []byte, fields ...remoting.Field) *remoting.Command {
	command := remoting.NewCommand(code, fields...)
	command.Body, command.Token = body, c.token
	return command
}

// pass gives a request to the relay, and returns its reply, which the caller must give to taken.
func (c *call) pass(request *remoting.Command) *remoting.Command {
	outcome := c.conn.pass(request)
	c.endTurn()
	return c.conn.await(outcome)
}

// forward has the leader answer the call.
func (c *call) forward(code remoting.Code, request []byte) error {
	reply := c.pass(c.command(code, request))
	defer c.conn.taken(reply)
	if err := errorIn(reply); err != nil {
		return err
	}
	return c.writeEncoded(reply.Body)
}

func (c *call) writeEncoded(response []byte) error {
	buffer := c.conn.Get(len(response))
	copy(*buffer, response)
	return c.stream.SendMsg(mem.NewBuffer(buffer, &c.conn.outbox))
}

func (c *call) write(response proto.Message) error {
	return c.stream.SendMsg(encodeInto(&c.conn.outbox, response))
}

// encodeInto returns a response in a buffer of a pool.
func encodeInto(pool mem.BufferPool, response proto.Message) mem.Buffer {
	buffer := pool.Get(proto.Size(response))
	// It fails only on text that is not UTF-8, and there is none.
	*buffer, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend((*buffer)[:0], response)
	return mem.NewBuffer(buffer, pool)
}

func encode(response proto.Message) []byte {
	data, _ := proto.Marshal(response) // as in encodeInto
	return data
}

// decode returns the request that some bytes hold.
func decode[T any, P interface {
	*T
	proto.Message
}](data []byte) (P, error) {
	request := P(new(T))
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return nil, message.Errorf(message.Invalid, "the request is malformed: %v", err)
	}
	return request, nil
}

// encoded is the codec of responses that are encoded already. Requests do not pass through it.
type encoded struct{}

func (encoded) Name() string { return "proto" }

func (encoded) Marshal(response any) (mem.BufferSlice, error) {
	return mem.BufferSlice{response.(mem.Buffer)}, nil
}

func (encoded) Unmarshal(mem.BufferSlice, any) error { return errors.ErrUnsupported }
