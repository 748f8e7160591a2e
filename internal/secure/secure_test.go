package secure_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/secure"
)

// patience only bounds a test that is going to fail.
const patience = time.Minute

func write(t *testing.T, path string, content []byte) string {
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

// port is a server that echoes.
type port struct {
	addr, dir         string
	refused, reloaded chan error
}

// issue replaces the port's certificate with one from a new authority, and returns the trust in that.
func (p *port) issue(t *testing.T) *tls.Config {
	authority, err := secure.NewAuthority()
	require.NoError(t, err)
	pair, err := authority.Issue("n0", "127.0.0.1")
	require.NoError(t, err)
	write(t, filepath.Join(p.dir, "cert"), append([]byte("\ufeff"), bytes.ReplaceAll(pair.Cert, []byte("\n"), []byte("\r\n"))...))
	write(t, filepath.Join(p.dir, "key"), pair.Key)
	trust, err := secure.Trusting(write(t, filepath.Join(p.dir, "ca"), authority.Cert))
	require.NoError(t, err)
	return trust
}

func listen(t *testing.T, enforce bool, handshake time.Duration) (*port, *tls.Config) {
	t.Parallel()
	p := &port{dir: t.TempDir(), refused: make(chan error, 1<<16), reloaded: make(chan error, 16)}
	trust := p.issue(t)
	cert, err := secure.LoadCertificate(filepath.Join(p.dir, "cert"), filepath.Join(p.dir, "key"), func(err error) { p.reloaded <- err })
	require.NoError(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
	p.addr = socket.Addr().String()
	listener := &secure.Listener{Listener: socket, Config: cert.Server(), Enforce: enforce, Patience: handshake, Refused: func(_ net.Addr, err error) { p.refused <- err }}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // the client sees how it went
			}()
		}
	}()
	return p, trust
}

func (p *port) echo(t *testing.T, config *tls.Config) error {
	conn, err := secure.Over(new(net.Dialer).DialContext, config)(t.Context(), "tcp", p.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	answer := make([]byte, 5)
	if _, err = conn.Write([]byte("hello")); err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	if err == nil {
		assert.Equal(t, "hello", string(answer))
	}
	return err
}

func TestPermissive(t *testing.T) {
	p, trust := listen(t, false, patience)
	require.NoError(t, p.echo(t, nil))
	require.NoError(t, p.echo(t, trust))
	other := trust.Clone()
	other.ServerName = "mq.example"
	require.ErrorContains(t, p.echo(t, other), "mq.example")
}

func TestEnforcing(t *testing.T) {
	p, trust := listen(t, true, patience)
	require.Error(t, p.echo(t, nil))
	require.ErrorIs(t, <-p.refused, secure.ErrPlain)

	stalled, err := net.Dial("tcp", p.addr)
	require.NoError(t, err)
	defer stalled.Close()
	_, err = stalled.Write([]byte{secure.FirstByte})
	require.NoError(t, err)
	require.NoError(t, p.echo(t, trust), "one that stalls holds up nobody else")
}

func TestStalledClientsAreClosed(t *testing.T) {
	p, _ := listen(t, true, 50*time.Millisecond)
	for _, start := range [][]byte{{}, {secure.FirstByte, 3}} {
		conn, err := net.Dial("tcp", p.addr)
		require.NoError(t, err)
		defer conn.Close()
		_, _ = conn.Write(start) // it may be closed already
		require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.ReadAll(conn)
		require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	}
}

func TestCertificateIsReloaded(t *testing.T) {
	p, old := listen(t, true, patience)
	write(t, filepath.Join(p.dir, "key"), []byte("half written"))
	require.Eventually(t, func() bool { return assert.NoError(t, p.echo(t, old)) && len(p.reloaded) > 0 }, patience, 100*time.Millisecond)
	require.Error(t, <-p.reloaded)

	renewed := p.issue(t)
	require.Eventually(t, func() bool { return p.echo(t, renewed) == nil }, patience, 100*time.Millisecond)
	require.ErrorContains(t, p.echo(t, old), "unknown authority")
}

type countingConn struct {
	net.Conn
	writes, bytes atomic.Int64
}

func (c *countingConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	c.bytes.Add(int64(len(b)))
	return c.Conn.Write(b)
}

func TestPartsGoOutInFullRecords(t *testing.T) {
	p, trust := listen(t, true, patience)
	socket, err := net.Dial("tcp", p.addr)
	require.NoError(t, err)
	trust.ServerName, trust.DynamicRecordSizingDisabled = "127.0.0.1", true
	counted := &countingConn{Conn: socket}
	conn, err := secure.Client(t.Context(), counted, trust)
	require.NoError(t, err)
	defer conn.Close()

	const record, overhead = 16 << 10, 22
	for _, sizes := range [][]int{{5, 36}, {5, 0, 100, record - 105}, {5, 40, 70_000, 1, 3 * record, 9}, {1 << 20}} {
		var parts [][]byte
		for _, size := range sizes {
			parts = append(parts, make([]byte, size))
			rand.Read(parts[len(parts)-1])
		}
		want := bytes.Join(parts, nil)
		counted.writes.Store(0)
		counted.bytes.Store(0)
		written := make(chan error)
		go func() { written <- conn.WriteAll(parts...) }()
		got := make([]byte, len(want))
		_, err := io.ReadFull(conn, got)
		require.NoError(t, err)
		require.NoError(t, <-written)
		require.Equal(t, want, got)
		assert.EqualValues(t, len(want)+overhead*((len(want)+record-1)/record), counted.bytes.Load(), sizes)
		assert.EqualValues(t, max(1, len(want)>>18), counted.writes.Load(), sizes)
	}
}

func TestClusterKeyFile(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "key"), strings.TrimSpace(string(secure.NewClusterKey()))
	identity := func(text string) (tls.Certificate, error) {
		k, err := secure.ReadClusterKey(write(t, path, []byte(text)))
		if err != nil {
			return tls.Certificate{}, err
		}
		return k.Config().Certificates[0], nil
	}
	clean, err := identity(key)
	require.NoError(t, err)
	saved, err := identity("\ufeff# ours\r\n\r\n  " + strings.ToUpper(key) + " # since May\r\n")
	require.NoError(t, err)
	assert.Equal(t, clean.PrivateKey, saved.PrivateKey)

	_, err = identity("\n" + key[2:])
	require.ErrorContains(t, err, "line 2")
	assert.NotContains(t, err.Error(), key[2:])
	_, err = identity("# none\n")
	require.ErrorContains(t, err, "holds no key")
}

func TestLoopback(t *testing.T) {
	for addr, want := range map[string]bool{
		"127.0.0.1:1": true, "127.8.0.1:0": true, "[::1]:1": true, "LocalHost:1": true,
		":1": false, "0.0.0.0:1": false, "[::]:1": false, "192.0.2.1:1": false, "mq:1": false, "localhost.example:1": false, "": false,
	} {
		assert.Equal(t, want, secure.Loopback(addr), addr)
	}
}
