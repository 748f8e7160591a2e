package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// grpcLoad makes the calls of the official clients with the bare stubs: one message in each send and in each
// acknowledgement. It leaves out their retries, logs and metrics, which would take CPU from the servers.
type grpcLoad struct {
	addr string
	// group and backlog are for subscribe.
	group   string
	backlog int64
}

// The times of a receive. The proxy allows no shorter poll, and refuses a call whose deadline leaves no room for it.
const (
	pollTime      = 5 * time.Second
	receiveTime   = pollTime + 3*time.Second
	invisibleTime = time.Minute
)

// grpcClient is one connection, which has given its settings.
type grpcClient struct {
	v2.MessagingServiceClient
	// ctx carries the client's identity.
	ctx context.Context
	// queue is the first of the topic's route. Servers choose among that broker's queues themselves.
	queue *v2.MessageQueue
}

func (l grpcLoad) connect(ctx context.Context, topic string, settings *v2.Settings, onClose func(func())) (*grpcClient, error) {
	addr, err := netip.ParseAddrPort(l.addr)
	if err != nil {
		return nil, err
	}
	// Large fixed windows save the pings that would measure them.
	conn, err := grpc.NewClient("passthrough:///"+l.addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(4<<20), grpc.WithStaticConnWindowSize(16<<20), grpc.WithWriteBufferSize(256<<10), grpc.WithReadBufferSize(256<<10))
	if err != nil {
		return nil, err
	}
	onClose(func() { _ = conn.Close() })
	c := &grpcClient{MessagingServiceClient: v2.NewMessagingServiceClient(conn), ctx: metadata.AppendToOutgoingContext(ctx,
		"x-mq-client-id", unique("bench"), "x-mq-language", "GO", "x-mq-protocol", "v2", "x-mq-client-version", "5.1.4")}

	settings.AccessPoint = &v2.Endpoints{Scheme: v2.AddressScheme_IPv4, Addresses: []*v2.Address{{Host: addr.Addr().String(), Port: int32(addr.Port())}}}
	settings.RequestTimeout = durationpb.New(receiveTime - pollTime)
	route, err := c.QueryRoute(c.ctx, &v2.QueryRouteRequest{Topic: &v2.Resource{Name: topic}, Endpoints: settings.AccessPoint})
	if err := failureOf(route.GetStatus(), err); err != nil {
		return nil, fmt.Errorf("look up %s: %w", topic, err)
	}
	if len(route.MessageQueues) == 0 {
		return nil, fmt.Errorf("the route of %s has no queue", topic)
	}
	c.queue = route.MessageQueues[0]
	// The proxy serves only clients whose settings it has.
	telemetry, err := c.Telemetry(c.ctx)
	if err != nil {
		return nil, err
	}
	if err := telemetry.Send(&v2.TelemetryCommand{Command: &v2.TelemetryCommand_Settings{Settings: settings}}); err != nil {
		return nil, err
	}
	answer, err := telemetry.Recv()
	return c, failureOf(answer.GetStatus(), err)
}

// failureOf returns nil if a call succeeded, both in gRPC and by its status.
func failureOf(status *v2.Status, err error) error {
	if err == nil && status.GetCode() != v2.Code_OK {
		return fmt.Errorf("%s: %s", status.GetCode(), status.GetMessage())
	}
	return err
}

// pool returns a function that has one of n goroutines do a job. They last until ctx ends, as a new
// one for each call would have to grow its stack.
func pool[T any](ctx context.Context, n int, do func(T)) (submit func(T)) {
	jobs := make(chan T, n)
	for range n {
		go func() {
			for {
				select {
				case job := <-jobs:
					do(job)
				case <-ctx.Done():
					return
				}
			}
		}()
	}
	return func(job T) {
		select {
		case jobs <- job:
		case <-ctx.Done():
		}
	}
}

func (l grpcLoad) publisher(ctx context.Context, w workload, _ int, onClose func(func())) (publish, error) {
	topic := &v2.Resource{Name: w.Topic}
	c, err := l.connect(ctx, w.Topic, &v2.Settings{
		ClientType: v2.ClientType_PRODUCER.Enum(), PubSub: &v2.Settings_Publishing{Publishing: &v2.Publishing{Topics: []*v2.Resource{topic}}},
	}, onClose)
	if err != nil {
		return nil, err
	}
	type send struct {
		serial uint64
		body   []byte
		done   func(error)
	}
	tag, prefix := "bench", fmt.Sprintf("01%X", randomBytes(8))
	submit := pool(ctx, w.InFlight/w.Connections, func(s send) {
		reply, err := c.SendMessage(c.ctx, &v2.SendMessageRequest{Messages: []*v2.Message{{Topic: topic, Body: s.body, SystemProperties: &v2.SystemProperties{
			MessageId: fmt.Sprintf("%s%016X", prefix, s.serial), Tag: &tag, MessageType: v2.MessageType_NORMAL,
			BodyEncoding: v2.Encoding_IDENTITY, BornTimestamp: timestamppb.Now(), BornHost: "bench",
		}}}})
		s.done(failureOf(reply.GetStatus(), err))
	})
	var serial uint64
	return func(body []byte, done func(error)) {
		serial++
		submit(send{serial, body, done})
	}, nil
}

// subscribe delivers a backlog's message once it is acknowledged, and a new one as soon as it arrives.
func (l grpcLoad) subscribe(ctx context.Context, w workload, to sink, onClose func(func())) (int64, error) {
	group, topic := &v2.Resource{Name: l.group}, &v2.Resource{Name: w.Topic}
	everything := &v2.FilterExpression{Type: v2.FilterType_TAG, Expression: "*"}
	for range w.Connections {
		c, err := l.connect(ctx, w.Topic, &v2.Settings{ClientType: v2.ClientType_SIMPLE_CONSUMER.Enum(), PubSub: &v2.Settings_Subscription{
			Subscription: &v2.Subscription{Group: group, Subscriptions: []*v2.SubscriptionEntry{{Topic: topic, Expression: everything}}},
		}}, onClose)
		if err != nil {
			return 0, err
		}
		acknowledge := pool(ctx, w.InFlight/w.Connections, func(m *v2.Message) {
			reply, err := c.AckMessage(c.ctx, &v2.AckMessageRequest{Group: group, Topic: topic, Entries: []*v2.AckMessageEntry{{
				MessageId: m.GetSystemProperties().GetMessageId(), ReceiptHandle: m.GetSystemProperties().GetReceiptHandle(),
			}}})
			if err := failureOf(reply.GetStatus(), err); err != nil {
				to.fail(err)
			} else if w.kind != paced {
				to.deliver(m.Body)
			}
		})
		request := &v2.ReceiveMessageRequest{
			Group: group, MessageQueue: &v2.MessageQueue{Topic: topic, Id: -1, Broker: c.queue.Broker}, FilterExpression: everything, BatchSize: int32(w.Pull),
			InvisibleDuration: durationpb.New(invisibleTime), LongPollingTimeout: durationpb.New(pollTime),
		}
		// As many receives are in flight as there are pulls elsewhere.
		for range w.Queues / w.Connections {
			go func() {
				for ctx.Err() == nil {
					err := c.receive(request, func(m *v2.Message) {
						if w.kind == paced {
							to.deliver(m.Body)
						}
						acknowledge(m)
					})
					if err != nil {
						to.fail(err)
						sleep(ctx, 10*time.Millisecond)
					}
				}
			}()
		}
	}
	return l.backlog, nil
}

// receive makes one call, and returns nil also if that found nothing.
func (c *grpcClient) receive(request *v2.ReceiveMessageRequest, each func(*v2.Message)) error {
	ctx, cancel := context.WithTimeout(c.ctx, receiveTime)
	defer cancel()
	stream, err := c.ReceiveMessage(ctx, request)
	for err == nil {
		var frame *v2.ReceiveMessageResponse
		frame, err = stream.Recv()
		if m := frame.GetMessage(); m != nil {
			each(m)
		} else if status := frame.GetStatus(); status != nil && status.Code != v2.Code_MESSAGE_NOT_FOUND {
			err = failureOf(status, nil)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
