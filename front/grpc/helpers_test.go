package grpcfront_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/grpctest"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

// quick keeps a node's files small, its elections rare and its check-backs early.
func quick(o *node.Options) {
	o.SegmentSize, o.LeaderIdle = 1<<20, 2*time.Second
	o.TransactionTimeout, o.TransactionCheckInterval, o.TransactionCheckMax = 50*time.Millisecond, 50*time.Millisecond, 1<<20
}

// rig is a cluster, and a client of a follower if it has one.
type rig struct {
	*keelmqtest.Cluster
	*grpctest.Client
	t *testing.T
	// addrs is the nodes' gRPC addresses, and leader and follower are indexes of it.
	addrs            []string
	leader, follower int
}

func startOne(t *testing.T, options ...keelmqtest.Option) *rig {
	t.Parallel()
	return newRig(t, keelmqtest.Start(t, append(options, quick)...))
}

func startThree(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, keelmqtest.StartCluster(t, quick))
}

func newRig(t *testing.T, cluster *keelmqtest.Cluster) *rig {
	r := &rig{Cluster: cluster, t: t, addrs: strings.Split(cluster.Endpoints(), ";")}
	leader, err := cluster.Leader(t.Context())
	require.NoError(t, err)
	r.leader = slices.Index([]string{"n0", "n1", "n2"}, leader)
	r.follower = (r.leader + 1) % len(r.addrs)
	r.Client = r.dial(r.follower)
	return r
}

func (r *rig) dial(node int) *grpctest.Client { return grpctest.Dial(r.t, r.addrs[node]) }

// overRemoting makes a request that must succeed.
func (r *rig) overRemoting(request *remoting.Command) *remoting.Command {
	brokers, err := r.Cluster.Client().Brokers(r.t.Context())
	require.NoError(r.t, err)
	conn, err := remoting.Dial(r.t.Context(), brokers[0].Addrs[0], nil)
	require.NoError(r.t, err)
	defer conn.Close()
	reply, err := conn.Call(r.t.Context(), request)
	require.NoError(r.t, err)
	require.NoError(r.t, reply.Err())
	return reply
}

func (r *rig) declare(topic, messageType string) {
	r.overRemoting(remoting.NewCommand(remoting.UpdateTopic, remoting.Text("topic", topic), remoting.Number("readQueueNums", 4),
		remoting.Number("writeQueueNums", 4), remoting.Number("perm", 6), remoting.Text("attributes", "+message.type="+messageType)))
}

func (r *rig) members(group string) (ids []string) {
	details, _ := r.Cluster.Client().Group(r.t.Context(), group) // a missing group has none
	for _, detail := range details {
		for _, member := range detail.Clients {
			ids = append(ids, member.ClientID)
		}
	}
	return ids
}

// requireNothing requires that a group has no message to receive now.
func (r *rig) requireNothing(group, topic string) {
	r.t.Helper()
	status, messages, err := r.TryReceive(r.Context(), grpctest.Receiving(group, topic, 0))
	require.NoError(r.t, err)
	require.Empty(r.t, bodies(messages))
	require.Equal(r.t, v2.Code_MESSAGE_NOT_FOUND, status.Code, status.Message)
}

func waiting(group, topic string) *v2.ReceiveMessageRequest {
	return grpctest.Receiving(group, topic, grpctest.Patience)
}

func bodies(messages []*v2.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, string(m.Body))
	}
	return texts
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, grpctest.Patience, 5*time.Millisecond, what)
}
