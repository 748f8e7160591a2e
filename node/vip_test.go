package node_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/remoting"
)

// vipNode is a node on ports of the system's choice, unless adjust says otherwise.
type vipNode struct {
	*node.Node
	logPath string
}

func tryVIPNode(t *testing.T, adjust func(*node.Options)) (vipNode, error) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	o := node.DefaultOptions()
	o.DataDir, o.Logger = t.TempDir(), hclog.New(&hclog.LoggerOptions{Output: log})
	o.BrokerAddr, o.NamesrvAddr, o.HTTPAddr = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
	adjust(&o)
	n, err := node.Start(o)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, n.Close()) })
	}
	return vipNode{n, log.Name()}, err
}

func startVIPNode(t *testing.T, adjust func(*node.Options)) vipNode {
	n, err := tryVIPNode(t, adjust)
	require.NoError(t, err)
	return n
}

func (n vipNode) logged(text string) func() bool {
	return func() bool {
		log, err := os.ReadFile(n.logPath)
		return err == nil && strings.Contains(string(log), text)
	}
}

func reservePorts(t *testing.T, n int) *procs.Ports {
	ports, err := procs.Reserve(n)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	return ports
}

func twoBelow(addr string) string {
	parsed := netip.MustParseAddrPort(addr)
	return netip.AddrPortFrom(parsed.Addr(), parsed.Port()-2).String()
}

// askBroker makes an unsigned request that only a broker serves, over TLS if config is set.
func askBroker(t *testing.T, addr string, config *tls.Config) error {
	ctx, cancel := context.WithTimeout(t.Context(), operatorPatience)
	defer cancel()
	socket, err := secure.Over(new(net.Dialer).DialContext, config)(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	conn := remoting.Start(socket, func(*remoting.Conn, *remoting.Command) {})
	defer conn.Close()
	reply, err := conn.Call(ctx, remoting.NewCommand(remoting.GetAllTopicConfig))
	if err != nil {
		return err
	}
	return reply.Err()
}

func TestVIPChannelIsTwoPortsBelowTheBroker(t *testing.T) {
	t.Parallel()
	ports := reservePorts(t, 3)
	n := startVIPNode(t, func(o *node.Options) { o.BrokerAddr, o.Advertise = ports.Addr(2), "127.0.0.1:7" })
	require.NoError(t, n.WaitReady(t.Context()))
	require.NoError(t, askBroker(t, ports.Addr(0), nil))
	require.NoError(t, n.Shutdown(t.Context()))
	require.ErrorContains(t, askBroker(t, ports.Addr(0), nil), "refused")
}

func TestVIPChannelHasTheBrokersTLSAndRights(t *testing.T) {
	t.Parallel()
	authority, err := secure.NewAuthority()
	require.NoError(t, err)
	pair, err := authority.Issue("n0", "127.0.0.1")
	require.NoError(t, err)
	dir := t.TempDir()
	for name, content := range map[string][]byte{"ca": authority.Cert, "cert": pair.Cert, "key": pair.Key} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	trust, err := secure.Trusting(filepath.Join(dir, "ca"))
	require.NoError(t, err)
	n := startVIPNode(t, func(o *node.Options) {
		o.TLSCertFile, o.TLSKeyFile = filepath.Join(dir, "cert"), filepath.Join(dir, "key")
		o.Admin = acl.Credentials{AccessKey: "the-admin", SecretKey: acl.NewSecret()}
	})
	require.NoError(t, n.WaitReady(t.Context()))

	vip := twoBelow(n.BrokerAddr())
	var refusal *remoting.Error
	require.ErrorAs(t, askBroker(t, vip, trust), &refusal)
	require.Equal(t, askBroker(t, n.BrokerAddr(), trust), refusal)
	require.Error(t, askBroker(t, vip, nil))
	require.Eventually(t, n.logged("refused a client"), operatorPatience, 10*time.Millisecond)
}

func TestNodeStartsWithoutItsVIPPort(t *testing.T) {
	t.Parallel()
	ports := reservePorts(t, 3)
	n := startVIPNode(t, func(o *node.Options) { o.BrokerAddr, o.HTTPAddr = ports.Addr(2), ports.Addr(0) })
	require.Empty(t, n.VIPAddr())
	require.Condition(t, n.logged("cannot open the VIP channel"))
	require.NoError(t, n.WaitReady(t.Context()))
}

func TestVIPChannelMovesOrIsOff(t *testing.T) {
	t.Parallel()
	ports := reservePorts(t, 4)
	off := startVIPNode(t, func(o *node.Options) { o.BrokerAddr, o.VIPAddr = ports.Addr(2), node.VIPOff })
	require.Empty(t, off.VIPAddr())
	require.ErrorContains(t, askBroker(t, ports.Addr(0), nil), "refused")

	moved := startVIPNode(t, func(o *node.Options) { o.VIPAddr = ports.Addr(3) })
	require.NoError(t, moved.WaitReady(t.Context()))
	require.NoError(t, askBroker(t, ports.Addr(3), nil))

	for addr, want := range map[string]string{
		ports.Addr(3): "address already in use",
		"10909":       "is not host:port or off",
		":10909":      "is not on loopback, and the node has no credentials",
	} {
		_, err := tryVIPNode(t, func(o *node.Options) { o.VIPAddr = addr })
		require.ErrorContains(t, err, "--vip-addr")
		require.ErrorContains(t, err, want)
	}
}

// n2 starts first, and its usual VIP port is where n0's broker would be if the brokers were spaced like the peers.
func TestVIPChannelLeavesAnotherMemberItsPort(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		brokers [3]int
		want    string
	}{
		"it is n0's": {[3]int{2, 3, 4}, "cannot open the VIP channel"},
		"it is free": {[3]int{2, 3, 7}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ports := reservePorts(t, 11)
			peers := map[string]string{"n0": ports.Addr(8), "n1": ports.Addr(9), "n2": ports.Addr(10)}
			start := func(i int) vipNode {
				return startVIPNode(t, func(o *node.Options) {
					o.ID, o.Peers, o.BrokerAddr = fmt.Sprint("n", i), peers, ports.Addr(c.brokers[i])
				})
			}
			last := start(2)
			require.Eventually(t, last.logged("the VIP port may be another member's"), operatorPatience, 10*time.Millisecond)
			start(1)
			start(0)
			require.NoError(t, last.WaitReady(t.Context()))
			if c.want != "" {
				require.Eventually(t, last.logged(c.want), operatorPatience, 10*time.Millisecond)
				return
			}
			require.Eventually(t, func() bool { return askBroker(t, twoBelow(last.BrokerAddr()), nil) == nil }, operatorPatience, 10*time.Millisecond)
		})
	}
}
