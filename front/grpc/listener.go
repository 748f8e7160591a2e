package grpcfront

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc/credentials"
)

// listener gives the library the connections that are within the node's limits.
type listener struct {
	net.Listener
	front *Front
}

// Accept closes the others without a word, since a client then tries its next address.
func (l *listener) Accept() (net.Conn, error) {
	f, limits := l.front, l.front.Relay.Connections
	for {
		accepted, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			f.opts.Logger.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		case f.cutOff.Load() && f.group.View().Leader == "":
			accepted.Close()
		case !limits.AcceptsClient():
			if told, _ := limits.Refuse(addrPort(accepted.RemoteAddr())); told != nil { // Refuse has logged the reason
				told()
			}
			accepted.Close()
		default:
			return &socket{Conn: accepted, connection: f.connect(accepted)}, nil
		}
	}
}

func addrPort(addr net.Addr) netip.AddrPort {
	ap := addr.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}

// socket is a connection as the library reads and writes it.
type socket struct {
	net.Conn
	connection *connection
	// early is what the handshake has read.
	early []byte
}

func (s *socket) Read(into []byte) (int, error) {
	if len(s.early) > 0 {
		n := copy(into, s.early)
		s.early = s.early[n:]
		return n, nil
	}
	return s.connection.meter.Read(into)
}

func (s *socket) Write(data []byte) (int, error) {
	n, err := s.Conn.Write(data)
	s.connection.wrote(n)
	return n, err
}

func (s *socket) Close() error {
	s.connection.Close()
	return nil
}

// handshake makes a socket's connection known to its calls. TLS is not its business: the port has
// it, and tells it from plain text by the client's first byte, which must be read before the library writes.
type handshake struct {
	credentials.TransportCredentials
}

func (handshake) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	s, first := conn.(*socket), make([]byte, 1)
	_, err := io.ReadFull(s, first)
	s.early = first
	return s, s.connection, err
}

// AuthType implements credentials.AuthInfo.
func (*connection) AuthType() string { return "keelmq" }
