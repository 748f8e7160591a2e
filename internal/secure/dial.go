package secure

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DialFunc opens a connection, as net.Dialer's DialContext does.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Over returns a DialFunc that speaks TLS over dial's connections, or dial itself
// if config is nil. Unless config names a server, the address's host is expected.
func Over(dial DialFunc, config *tls.Config) DialFunc {
	if config == nil {
		return dial
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		socket, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		own := config.Clone()
		if own.DynamicRecordSizingDisabled = true; own.ServerName == "" {
			own.ServerName, _, _ = net.SplitHostPort(addr) // it was just dialled
		}
		ctx, cancel := context.WithTimeout(ctx, HandshakeTimeout)
		defer cancel()
		conn, err := Client(ctx, socket, own)
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil, fmt.Errorf("%s hung up in the TLS handshake, as a server without TLS does: %w", addr, err)
		} else if err != nil {
			return nil, fmt.Errorf("TLS with %s: %w", addr, err)
		}
		return conn, nil
	}
}

// Trusting returns the settings of a client that verifies servers by the
// authorities in a PEM file, or by the system's if path is empty.
func Trusting(path string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path == "" {
		return config, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	}
	return config, nil
}

// readText drops the mark that some editors put at the start of a file.
func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	}
	return data, err
}

// Loopback reports whether host:port is certain to be this machine's alone. No
// name is, apart from localhost: what it resolves to can change.
func Loopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr) // anything else is no loopback address
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
