// Package grpctest is a bare client of RocketMQ 5's gRPC protocol, for tests. It adds nothing to
// the published stubs but metadata and shorthands: no retries, no routes and no background work.
package grpctest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/keelmq/keelmq/acl"
)

const (
	// Patience is how long a test waits for what must happen.
	Patience = 30 * time.Second
	date     = "20270104T172723Z"
)

// Client is one connection. Its fields may be changed between calls.
type Client struct {
	v2.MessagingServiceClient
	Conn *grpc.ClientConn
	// ID, Language and Credentials go into each call's metadata.
	ID, Language string
	Credentials  acl.Credentials

	t testing.TB
}

// Dial returns a client that speaks plain text, unless an option says otherwise. It is closed with the test.
func Dial(t testing.TB, addr string, options ...grpc.DialOption) *Client {
	options = append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	}, options...)
	conn, err := grpc.NewClient("passthrough:///"+addr, options...)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return &Client{MessagingServiceClient: v2.NewMessagingServiceClient(conn), Conn: conn, ID: rand.Text(), Language: "GO", t: t}
}

// As sets the credentials, and returns c.
func (c *Client) As(credentials acl.Credentials) *Client {
	c.Credentials = credentials
	return c
}

// Context returns that of a call.
func (c *Client) Context() context.Context {
	pairs := []string{"x-mq-client-id", c.ID, "x-mq-language", c.Language, "x-mq-date-time", date}
	if c.Credentials.IsSet() {
		pairs = append(pairs, "authorization", fmt.Sprintf("MQv2-HMAC-SHA1 Credential=%s, SignedHeaders=x-mq-date-time, Signature=%X",
			c.Credentials.AccessKey, acl.NewKey(c.Credentials.SecretKey).AppendSum(nil, []byte(date))))
	}
	return metadata.AppendToOutgoingContext(c.t.Context(), pairs...)
}

// Call makes a call of c's, as in c.Call(c.QueryRoute, request), and requires a response.
func (c *Client) Call[Request, Response any](method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request) Response {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), Patience)
	defer cancel()
	response, err := method(ctx, request)
	require.NoError(c.t, err)
	return response
}

// Name returns that of a topic or a group.
func Name(name string) *v2.Resource { return &v2.Resource{Name: name} }

// Message returns one with a new ID, after the edits.
func Message(topic, body string, edits ...func(*v2.SystemProperties)) *v2.Message {
	m := &v2.Message{Topic: Name(topic), Body: []byte(body), SystemProperties: &v2.SystemProperties{MessageId: rand.Text(), MessageType: v2.MessageType_NORMAL}}
	for _, edit := range edits {
		edit(m.SystemProperties)
	}
	return m
}

// Transactional is an edit for Message.
func Transactional(system *v2.SystemProperties) { system.MessageType = v2.MessageType_TRANSACTION }

// TrySend returns the response to a send, whatever its status.
func (c *Client) TrySend(messages ...*v2.Message) *v2.SendMessageResponse {
	c.t.Helper()
	return c.Call(c.SendMessage, &v2.SendMessageRequest{Messages: messages})
}

// Send requires that a message is stored.
func (c *Client) Send(m *v2.Message) *v2.SendResultEntry {
	c.t.Helper()
	response := c.TrySend(m)
	RequireOK(c.t, response.Status)
	return response.Entries[0]
}

// RequireOK requires that status.
func RequireOK(t testing.TB, status *v2.Status) {
	t.Helper()
	require.Equal(t, v2.Code_OK, status.GetCode(), status.GetMessage())
}

// Receiving returns a simple consumer's request for up to 32 messages, which waits for hold.
func Receiving(group, topic string, hold time.Duration) *v2.ReceiveMessageRequest {
	return &v2.ReceiveMessageRequest{
		Group: Name(group), MessageQueue: &v2.MessageQueue{Topic: Name(topic)}, BatchSize: 32,
		InvisibleDuration: durationpb.New(time.Hour), LongPollingTimeout: durationpb.New(hold),
	}
}

// TryReceive returns all of a receive's responses.
func (c *Client) TryReceive(ctx context.Context, request *v2.ReceiveMessageRequest) (status *v2.Status, messages []*v2.Message, err error) {
	stream, err := c.ReceiveMessage(ctx, request)
	for err == nil {
		var response *v2.ReceiveMessageResponse
		response, err = stream.Recv()
		if response.GetStatus() != nil {
			status = response.GetStatus()
		} else if response.GetMessage() != nil {
			messages = append(messages, response.GetMessage())
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return status, messages, err
}

// Receive repeats a request until it has that many messages.
func (c *Client) Receive(request *v2.ReceiveMessageRequest, count int) (all []*v2.Message) {
	c.t.Helper()
	for len(all) < count {
		status, messages, err := c.TryReceive(c.Context(), request)
		require.NoError(c.t, err)
		RequireOK(c.t, status)
		all = append(all, messages...)
	}
	require.Len(c.t, all, count)
	return all
}

// Acking returns the request that acknowledges messages of one topic.
func Acking(group string, messages ...*v2.Message) *v2.AckMessageRequest {
	request := &v2.AckMessageRequest{Group: Name(group), Topic: messages[0].Topic}
	for _, m := range messages {
		request.Entries = append(request.Entries, &v2.AckMessageEntry{MessageId: m.SystemProperties.MessageId, ReceiptHandle: m.SystemProperties.GetReceiptHandle()})
	}
	return request
}

// Publishing returns a producer's settings.
func Publishing(topics ...string) *v2.Settings {
	publishing := &v2.Publishing{}
	for _, topic := range topics {
		publishing.Topics = append(publishing.Topics, Name(topic))
	}
	return &v2.Settings{ClientType: v2.ClientType_PRODUCER.Enum(), PubSub: &v2.Settings_Publishing{Publishing: publishing}}
}

// Subscribing returns a push consumer's settings.
func Subscribing(group, topic string) *v2.Settings {
	subscription := &v2.Subscription{Group: Name(group), Subscriptions: []*v2.SubscriptionEntry{{Topic: Name(topic)}}}
	return &v2.Settings{ClientType: v2.ClientType_PUSH_CONSUMER.Enum(), PubSub: &v2.Settings_Subscription{Subscription: subscription}}
}

// Start opens a telemetry stream, and returns it with the broker's settings.
func (c *Client) Start(settings *v2.Settings) (v2.MessagingService_TelemetryClient, *v2.Settings, error) {
	stream, err := c.Telemetry(c.Context())
	if err != nil {
		return nil, nil, err
	}
	_ = stream.Send(&v2.TelemetryCommand{Command: &v2.TelemetryCommand_Settings{Settings: settings}}) // Recv has the cause
	answer, err := stream.Recv()
	return stream, answer.GetSettings(), err
}
