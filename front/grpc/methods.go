package grpcfront

import (
	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxRequest bounds every request but a send.
	maxRequest = 256 << 10
	// sendOverhead is what a send may have beside its bodies. With the largest body it still fits a relayed frame.
	sendOverhead = 48 << 10
)

// method says how one call, with one request, is served on the node that holds its connection.
type method struct {
	name string
	// serve writes the response, or returns why not.
	serve func(c *call, request []byte) error
	// failed, if set, returns the response for a failure where a status alone will not do. request
	// is nil if it was not read. Without a response, the call ends with an error of gRPC's.
	failed func(request []byte, status *v2.Status) proto.Message
	// streams says that there are many responses, and hasBodies that the request carries messages.
	streams, hasBodies bool
}

// service lists the calls. The library answers those of the pull consumer, which no client
// has, as unimplemented.
func service() *grpc.ServiceDesc {
	desc := &grpc.ServiceDesc{ServiceName: v2.MessagingService_ServiceDesc.ServiceName, Streams: []grpc.StreamDesc{
		{StreamName: "Telemetry", Handler: serveTelemetry, ServerStreams: true, ClientStreams: true},
	}}
	for _, m := range []method{
		{name: "QueryRoute", serve: (*call).queryRoute},
		{name: "QueryAssignment", serve: (*call).queryAssignment},
		{name: "Heartbeat", serve: (*call).heartbeat},
		{name: "NotifyClientTermination", serve: (*call).terminate},
		{name: "SendMessage", serve: (*call).send, failed: sendFailed, hasBodies: true},
		{name: "EndTransaction", serve: onLeader(codeEndTransaction)},
		{name: "RecallMessage", serve: onLeader(codeRecall)},
		{name: "ReceiveMessage", serve: (*call).receive, streams: true},
		{name: "AckMessage", serve: onLeader(codeAck), failed: ackFailed},
		{name: "ChangeInvisibleDuration", serve: onLeader(codeChangeInvisible), failed: changeFailed},
		{name: "ForwardMessageToDeadLetterQueue", serve: onLeader(codeDeadLetter)},
		{name: "SyncLiteSubscription", serve: func(*call, []byte) error { return errLite }},
	} {
		desc.Streams = append(desc.Streams, grpc.StreamDesc{StreamName: m.name, Handler: m.handle, ServerStreams: m.streams})
	}
	return desc
}

// onLeader serves a call of which this node needs to know nothing.
func onLeader(code remoting.Code) func(*call, []byte) error {
	return func(c *call, request []byte) error { return c.forward(code, request) }
}

func (m method) handle(_ any, stream grpc.ServerStream) error {
	c := newCall(stream)
	cost, err := c.conn.limits.Admit(0)
	if err != nil {
		return m.fail(c, nil, err)
	}
	defer c.conn.limits.Dismiss(cost)
	defer c.endTurn()
	limit := maxRequest
	if m.hasBodies {
		limit = int(c.conn.front.opts.MaxMessageSize) + sendOverhead
	}
	request, err := c.read(limit, true)
	if err == nil {
		err = c.authenticate()
	}
	if err == nil {
		err = m.serve(c, request)
	}
	if !message.IsRefusal(err) { // the call has ended, or is no gRPC
		return err
	}
	return m.fail(c, request, err)
}

func (m method) fail(c *call, request []byte, cause error) error {
	// Every response has its status as its first field, so any type can stand for the others.
	var response proto.Message = &v2.HeartbeatResponse{Status: statusOf(cause)}
	if m.failed != nil {
		response = m.failed(request, statusOf(cause))
	}
	if response == nil {
		return streamError(cause)
	}
	return c.write(response)
}
