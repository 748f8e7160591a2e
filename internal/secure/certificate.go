package secure

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// reloadInterval is how often, at most, a handshake looks at the files.
const reloadInterval = time.Second

// Certificate is a server's certificate, which follows its two files.
type Certificate struct {
	certFile, keyFile string
	reloaded          func(error)
	current           atomic.Pointer[tls.Certificate]

	mu        sync.Mutex
	looked    time.Time
	cert, key []byte // as last read, usable or not
}

// LoadCertificate reads a certificate chain and its key from PEM files. reloaded is
// told of each later change: with an error, the last good pair stays in use.
func LoadCertificate(certFile, keyFile string, reloaded func(error)) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile, reloaded: reloaded}
	_, err := c.load()
	return c, err
}

func (c *Certificate) load() (changed bool, err error) {
	first := c.looked.IsZero()
	c.looked = time.Now()
	cert, certErr := readText(c.certFile)
	key, keyErr := readText(c.keyFile)
	if !first && bytes.Equal(cert, c.cert) && bytes.Equal(key, c.key) {
		return false, nil
	}
	c.cert, c.key = cert, key
	if err := errors.Join(certErr, keyErr); err != nil {
		return true, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return true, fmt.Errorf("%s and %s: %w", c.certFile, c.keyFile, err)
	}
	c.current.Store(&pair)
	return true, nil
}

func (c *Certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if c.mu.TryLock() { // a disk that hangs holds up one handshake
		defer c.mu.Unlock()
		if time.Since(c.looked) >= reloadInterval {
			if changed, err := c.load(); changed {
				c.reloaded(err)
			}
		}
	}
	return c.current.Load(), nil
}

// Server returns the settings of a port that presents the certificate.
func (c *Certificate) Server() *tls.Config {
	return &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}
}

// Self returns the settings of a client that trusts this certificate alone, under any name.
func (c *Certificate) Self() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		if !bytes.Equal(state.PeerCertificates[0].Raw, c.current.Load().Certificate[0]) {
			return errors.New("it is not this node")
		}
		return nil
	}}
}
