package e2e

import (
	"fmt"
	"slices"
	"testing"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/grpctest"
)

// grpcRow is a call about topic t and group g, and the accounts besides admins that may make it.
type grpcRow struct {
	allowed []string
	call    func(*grpctest.Client) *v2.Status
}

func grpcRows(t *testing.T, root *grpctest.Client) map[string]grpcRow {
	type client = *grpctest.Client
	topic, group := grpctest.Name("t"), grpctest.Name("g")
	undecided := root.Send(grpctest.Message("t", "x", grpctest.Transactional)).TransactionId
	root.Send(grpctest.Message("t", "x"))
	// The handle is another group's, so that no caller's use of it changes what the next one finds.
	one := grpctest.Receiving("other", "t", grpctest.Patience)
	one.BatchSize = 1
	m := root.Receive(one, 1)[0]
	handle := m.SystemProperties.GetReceiptHandle()
	return map[string]grpcRow{
		"QueryRoute": {everybody, func(c client) *v2.Status { return c.Call(c.QueryRoute, &v2.QueryRouteRequest{Topic: topic}).Status }},
		"QueryAssignment": {everybody, func(c client) *v2.Status {
			return c.Call(c.QueryAssignment, &v2.QueryAssignmentRequest{Topic: topic, Group: group}).Status
		}},
		"SyncLiteSubscription": {everybody, func(c client) *v2.Status {
			return c.Call(c.SyncLiteSubscription, &v2.SyncLiteSubscriptionRequest{}).Status
		}},
		"SendMessage": {workers, func(c client) *v2.Status { return c.TrySend(grpctest.Message("t", "x")).Status }},
		"RecallMessage": {workers, func(c client) *v2.Status {
			return c.Call(c.RecallMessage, &v2.RecallMessageRequest{Topic: topic}).Status
		}},
		"EndTransaction": {workers, func(c client) *v2.Status {
			return c.Call(c.EndTransaction, &v2.EndTransactionRequest{Topic: topic, TransactionId: undecided}).Status
		}},
		"Heartbeat": {workers, func(c client) *v2.Status { return c.Call(c.Heartbeat, &v2.HeartbeatRequest{Group: group}).Status }},
		"NotifyClientTermination": {workers, func(c client) *v2.Status {
			return c.Call(c.NotifyClientTermination, &v2.NotifyClientTerminationRequest{Group: group}).Status
		}},
		"AckMessage": {workers, func(c client) *v2.Status { return c.Call(c.AckMessage, grpctest.Acking("g", m)).Status }},
		"ChangeInvisibleDuration": {workers, func(c client) *v2.Status {
			return c.Call(c.ChangeInvisibleDuration, &v2.ChangeInvisibleDurationRequest{Group: group, Topic: topic, ReceiptHandle: handle}).Status
		}},
		"ForwardMessageToDeadLetterQueue": {workers, func(c client) *v2.Status {
			return c.Call(c.ForwardMessageToDeadLetterQueue, &v2.ForwardMessageToDeadLetterQueueRequest{Group: group, Topic: topic, ReceiptHandle: handle}).Status
		}},
		"ReceiveMessage": {workers, func(c client) *v2.Status {
			answer, messages, err := c.TryReceive(c.Context(), grpctest.Receiving("g", "t", 0))
			require.NoError(t, err)
			require.True(t, answer.Code == v2.Code_OK || len(messages) == 0)
			return answer
		}},
		"Telemetry": {workers, func(c client) *v2.Status {
			_, _, err := c.Start(grpctest.Subscribing("g", "t"))
			same := map[codes.Code]v2.Code{codes.OK: v2.Code_OK, codes.PermissionDenied: v2.Code_FORBIDDEN, codes.Unauthenticated: v2.Code_UNAUTHORIZED}
			require.Contains(t, same, status.Code(err), err)
			return &v2.Status{Code: same[status.Code(err)]}
		}},
	}
}

func TestEveryGRPCMethodAgainstEveryCaller(t *testing.T) {
	t.Parallel()
	leader, followers := roles(t, startGuarded(t, 3, "--transaction-timeout", "1h"))
	dialAs(t, leader.BrokerAddr, "root").must(putAccounts(
		worker("worker"), account("monitor", acl.Monitor, nil, nil), account("admin", acl.Admin, nil, nil),
		account("stranger", acl.User, acl.Rights{"*": acl.PubSub, "t": acl.Deny}, acl.Rights{"*": acl.Sub, "g": acl.Deny}),
	))
	root := grpctest.Dial(t, leader.GRPCAddr).As(keysOf("root"))
	rows := grpcRows(t, root)
	t.Run("on the leader", func(t *testing.T) { checkGRPCRows(t, leader.GRPCAddr, rows) })
	t.Run("on a follower", func(t *testing.T) { checkGRPCRows(t, followers[0].GRPCAddr, rows) })
	t.Run("methods without a row", func(t *testing.T) { checkNoOtherMethodIsServed(t, root, rows) })
	t.Run("a lookup creates a topic only for who may send to it", func(t *testing.T) {
		lookUp := func(name string) v2.Code {
			c := grpctest.Dial(t, followers[0].GRPCAddr).As(keysOf(name))
			return c.Call(c.QueryRoute, &v2.QueryRouteRequest{Topic: grpctest.Name("new")}).Status.Code
		}
		require.Equal(t, v2.Code_TOPIC_NOT_FOUND, lookUp("worker"))
		require.Equal(t, v2.Code_OK, lookUp("stranger"))
	})
}

func checkGRPCRows(t *testing.T, addr string, rows map[string]grpcRow) {
	callers := map[string]acl.Credentials{
		"anonymous": {}, "unknown key": keysOf("nobody"), "wrong secret": {AccessKey: "admin", SecretKey: keysOf("worker").SecretKey},
	}
	known := append([]string{"admin", "root"}, everybody...)
	for _, name := range known {
		callers[name] = keysOf(name)
	}
	for name, credentials := range callers {
		c := grpctest.Dial(t, addr).As(credentials)
		for method, row := range rows {
			answer := row.call(c)
			what := fmt.Sprintf("%s from %s: %s", method, name, answer.Message)
			switch {
			case !slices.Contains(known, name):
				assert.Equal(t, v2.Code_UNAUTHORIZED, answer.Code, what)
			case name == "admin" || name == "root" || slices.Contains(row.allowed, name):
				assert.NotContains(t, []v2.Code{v2.Code_FORBIDDEN, v2.Code_UNAUTHORIZED}, answer.Code, what)
			default:
				assert.Equal(t, v2.Code_FORBIDDEN, answer.Code, what)
			}
		}
	}
}

func checkNoOtherMethodIsServed(t *testing.T, root *grpctest.Client, rows map[string]grpcRow) {
	service := v2.File_apache_rocketmq_v2_service_proto.Services().ByName("MessagingService")
	for i := range service.Methods().Len() {
		name := string(service.Methods().Get(i).Name())
		if _, has := rows[name]; !has {
			err := root.Conn.Invoke(root.Context(), fmt.Sprintf("/%s/%s", service.FullName(), name), &v2.HeartbeatRequest{}, &v2.HeartbeatResponse{})
			assert.Equal(t, codes.Unimplemented, status.Code(err), "%s is served, and has no row in this test", name)
		}
	}
}
