package delay

import (
	"crypto/rand"
	"io"
	"log"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	if err := Isolate(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// dialEcho returns a connection to a new server that sends back what it gets.
func dialEcho(t testing.TB) net.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	served, err := listener.Accept()
	require.NoError(t, err)
	go func() {
		defer served.Close()
		_, _ = io.Copy(served, served)
	}()
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

// echo returns how long that many random bytes took to come back intact.
func echo(t testing.TB, conn net.Conn, size int) time.Duration {
	sent, got := make([]byte, size), make([]byte, size)
	rand.Read(sent)
	began := time.Now()
	go func() { _, _ = conn.Write(sent) }()
	_, err := io.ReadFull(conn, got)
	took := time.Since(began)
	require.NoError(t, err)
	require.Equal(t, sent, got)
	return took
}

func TestNothingComesBackBeforeTheRoundTrip(t *testing.T) {
	conn := dialEcho(t)
	for _, roundTrip := range []time.Duration{2 * time.Millisecond, 30 * time.Millisecond} {
		link, err := Start(roundTrip, conn.RemoteAddr().String())
		require.NoError(t, err)
		for _, size := range []int{1, 1, 1, 1 << 10, 8 << 20} {
			require.GreaterOrEqual(t, echo(t, conn, size), roundTrip)
		}
		require.NoError(t, link.Close())
	}
}

func TestOnlyTheChosenPortsWaitAndOnlyUntilClose(t *testing.T) {
	near, far := dialEcho(t), dialEcho(t)
	link, err := Start(time.Hour, far.RemoteAddr().String())
	require.NoError(t, err)
	echo(t, near, 1)
	require.NoError(t, link.Close())
	echo(t, far, 1)
}

func TestRefusals(t *testing.T) {
	_, err := Start(0, "127.0.0.1:1")
	require.ErrorContains(t, err, "above 0")
	_, err = Start(time.Millisecond, "127.0.0.1:http")
	require.ErrorContains(t, err, "is not a port of 127.0.0.1")
	t.Setenv(outerVariable, "")
	_, err = Start(time.Millisecond, "127.0.0.1:1")
	require.ErrorContains(t, err, "namespace of its own")
}

// BenchmarkRoundTrip shows how close a link comes to the 2 ms that it is asked for.
func BenchmarkRoundTrip(b *testing.B) {
	conn := dialEcho(b)
	link, err := Start(2*time.Millisecond, conn.RemoteAddr().String())
	require.NoError(b, err)
	for b.Loop() {
		echo(b, conn, 1<<10)
	}
	require.NoError(b, link.Close())
}
