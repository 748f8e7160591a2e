package grpcfront_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	. "github.com/keelmq/keelmq/internal/grpctest" //nolint:staticcheck // the tests are written in its terms
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

// routed returns the addresses in the route of a client that was given some.
func routed(c *Client, given ...string) (addrs []string) {
	asked := &v2.Endpoints{Scheme: v2.AddressScheme_IPv4}
	for _, addr := range given {
		parsed := netip.MustParseAddrPort(addr)
		asked.Addresses = append(asked.Addresses, &v2.Address{Host: parsed.Addr().String(), Port: int32(parsed.Port())})
	}
	route := c.Call(c.QueryRoute, &v2.QueryRouteRequest{Topic: Name("t"), Endpoints: asked})
	for _, queue := range route.MessageQueues[:min(len(route.MessageQueues), 1)] {
		for _, addr := range queue.Broker.Endpoints.Addresses {
			addrs = append(addrs, net.JoinHostPort(addr.Host, strconv.Itoa(int(addr.Port))))
		}
	}
	return addrs
}

func deciding(id string, resolution v2.TransactionResolution) *v2.EndTransactionRequest {
	return &v2.EndTransactionRequest{Topic: Name("t"), TransactionId: id, Resolution: resolution}
}

func awaitCheck(t *testing.T, stream v2.MessagingService_TelemetryClient, id string) *v2.Message {
	for {
		command, err := stream.Recv()
		require.NoError(t, err)
		if check := command.GetRecoverOrphanedTransactionCommand(); check.GetTransactionId() == id {
			return check.Message
		}
	}
}

func TestAnyNodeServesAnyCall(t *testing.T) {
	r := startThree(t)
	own, other := r.addrs[r.follower], r.dial((r.follower+1)%3)
	var route []string
	eventually(t, "the route names all nodes", func() bool {
		route = routed(r.Client, own)
		return len(route) == 3
	})
	assert.Equal(t, own, route[0])
	assert.ElementsMatch(t, r.addrs, route)
	assert.Equal(t, []string{"127.0.0.1:1"}, routed(r.Client, "127.0.0.1:1"), "a mapped port")
	assert.Equal(t, r.addrs[:2], routed(r.Client, r.addrs[:2]...))
	other.Language = "HTTP"
	assert.Equal(t, []string{own}, routed(other, own), "Node takes no list")

	// Its settings list no topic, so only its send makes it a producer of this one.
	checks, settings, err := r.Start(Publishing())
	require.NoError(t, err)
	require.EqualValues(t, 4<<20, settings.GetPublishing().MaxBodySize)
	committed := r.Send(Message("t", "committed", Transactional))
	rolledBack := other.Send(Message("t", "rolled back", Transactional))
	require.Equal(t, committed.MessageId, awaitCheck(t, checks, committed.TransactionId).SystemProperties.MessageId)
	require.Contains(t, string(r.overRemoting(remoting.NewCommand(remoting.GetAllProducers)).Body), r.ID)
	r.requireNothing("g", "t")
	for range 2 {
		RequireOK(t, other.Call(other.EndTransaction, deciding(committed.TransactionId, v2.TransactionResolution_COMMIT)).Status)
	}
	received := r.Receive(waiting("g", "t"), 1)
	require.Equal(t, []string{"committed"}, bodies(received))

	consumer := r.dial(r.follower)
	_, _, err = consumer.Start(Subscribing("g", "t"))
	require.NoError(t, err)
	require.Equal(t, []string{consumer.ID}, r.members("g"))
	held := make(chan []*v2.Message, 1)
	go func() {
		for {
			status, messages, _ := consumer.TryReceive(consumer.Context(), waiting("g", "t"))
			if status.GetCode() != v2.Code_HA_NOT_AVAILABLE { // an election on a busy machine can outlast a node's patience
				held <- messages
				return
			}
		}
	}()

	require.NoError(t, r.Kill(fmt.Sprint("n", r.leader)))
	eventually(t, "a send is stored, within a client's attempts or later", func() bool {
		code := r.TrySend(Message("elsewhere", "x")).Status.Code
		assert.Contains(t, []v2.Code{v2.Code_OK, v2.Code_INTERNAL_SERVER_ERROR, v2.Code_HA_NOT_AVAILABLE}, code)
		return code == v2.Code_OK
	})
	r.Send(Message("t", "after"))
	require.Equal(t, []string{"after"}, bodies(<-held), "the held receive has moved")
	RequireOK(t, other.Call(other.AckMessage, Acking("g", received...)).Status)
	require.Equal(t, route, routed(r.Client, own), "a crash changes no route")
	later := other.Send(Message("t", "undecided", Transactional))
	require.Equal(t, "undecided", string(awaitCheck(t, checks, later.TransactionId).Body), "the new leader knows the stream")
	RequireOK(t, r.Call(r.EndTransaction, deciding(rolledBack.TransactionId, v2.TransactionResolution_ROLLBACK)).Status)
	r.requireNothing("g", "t")

	require.NoError(t, consumer.Conn.Close())
	eventually(t, "a closed connection ends the membership", func() bool { return r.members("g") == nil })
	RequireOK(t, other.Call(other.Heartbeat, &v2.HeartbeatRequest{Group: Name("g")}).Status)
	require.True(t, slices.Contains(r.members("g"), other.ID), "a heartbeat needs no stream")
	RequireOK(t, other.Call(other.NotifyClientTermination, &v2.NotifyClientTerminationRequest{Group: Name("g")}).Status)
	require.Empty(t, r.members("g"))
}

func overTLS(config *tls.Config) grpc.DialOption {
	return grpc.WithTransportCredentials(credentials.NewTLS(config))
}

func TestTLSAndPlainTextShareThePortUnlessTLSIsEnforced(t *testing.T) {
	r := startOne(t)
	r.Send(Message("t", "plain"))
	Dial(t, r.addrs[0], overTLS(&tls.Config{InsecureSkipVerify: true})).Send(Message("t", "as Java and Go do"))

	authority, err := secure.NewAuthority()
	require.NoError(t, err)
	pair, err := authority.Issue("n0", "127.0.0.1")
	require.NoError(t, err)
	dir := t.TempDir()
	for name, content := range map[string][]byte{"ca": authority.Cert, "cert": pair.Cert, "key": pair.Key} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	o := node.DefaultOptions()
	o.DataDir, o.TLSCertFile, o.TLSKeyFile = filepath.Join(dir, "data"), filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	o.BrokerAddr, o.NamesrvAddr, o.HTTPAddr, o.GRPCAddr = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	n, err := node.Start(o)
	require.NoError(t, err)
	defer n.Close()
	require.NoError(t, n.WaitReady(t.Context()))
	trust, err := secure.Trusting(filepath.Join(dir, "ca"))
	require.NoError(t, err)
	verifying, plain := Dial(t, n.GRPCAddr(), overTLS(trust)), Dial(t, n.GRPCAddr())
	verifying.Send(Message("t", "verified"))
	_, err = plain.Heartbeat(plain.Context(), &v2.HeartbeatRequest{})
	require.Error(t, err)

	// A stop ends what is open with an answer, on which no client reports an error.
	stream, _, err := verifying.Start(Publishing("t"))
	require.NoError(t, err)
	require.NoError(t, n.Shutdown(t.Context()))
	_, err = stream.Recv()
	require.EqualError(t, err, "EOF")
}
