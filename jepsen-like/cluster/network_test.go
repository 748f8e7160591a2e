package cluster

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// connect returns the two ends of a connection that a dialled to b through the network.
func connect(t *testing.T) (network *Network, a, b net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	network = NewNetwork()
	t.Cleanup(network.Close)
	addr, err := network.Link("a", "b", listener.Addr().String())
	require.NoError(t, err)
	a, err = net.Dial("tcp", addr)
	require.NoError(t, err)
	b, err = listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return network, a, b
}

func say(t *testing.T, conn net.Conn, text string) {
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
}

func hear(conn net.Conn, patience time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	buffer := make([]byte, 1)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func requireHears(t *testing.T, conn net.Conn, want string) {
	got, err := hear(conn, time.Minute)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestACutHoldsOneDirectionAndItsCloseUntilLifted(t *testing.T) {
	network, a, b := connect(t)
	lift := network.Impose(Rule{From: "b", To: "a", Cut: true})
	say(t, a, "1")
	requireHears(t, b, "1")
	say(t, b, "2")
	require.NoError(t, b.Close())
	_, err := hear(a, 50*time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	lift()
	requireHears(t, a, "2")
	_, err = hear(a, time.Minute)
	require.ErrorIs(t, err, io.EOF)
}

func TestAResetDropsWhatWasHeld(t *testing.T) {
	network, a, b := connect(t)
	say(t, a, "1")
	requireHears(t, b, "1")
	lift := network.Impose(Rule{From: "a", To: "b", Cut: true})
	say(t, a, "2")
	network.Reset(func(from, _ string) bool { return from == "a" })
	lift()
	_, err := hear(b, time.Minute)
	require.Error(t, err)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestADelay(t *testing.T) {
	network, a, b := connect(t)
	network.Impose(Rule{From: "a", To: "b", Delay: 30 * time.Millisecond})
	start := time.Now()
	say(t, a, "1")
	requireHears(t, b, "1")
	require.GreaterOrEqual(t, time.Since(start), 30*time.Millisecond)
}
