package secure

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

const clusterKeySize = 32

// ErrOtherKey means that one side does not accept the key that the other holds.
var ErrOtherKey = errors.New("it holds another cluster key: it is of another cluster, or the two --cluster-key-file differ")

// ClusterKey is the secret that makes a node a member. Each side of a connection
// proves, by TLS 1.3, that it has the signing key that is derived from it.
type ClusterKey struct{ config *tls.Config }

// NewClusterKey returns the text of a key file with a new key.
func NewClusterKey() []byte {
	key := make([]byte, clusterKeySize)
	rand.Read(key)
	return fmt.Appendf(nil, "%x\n", key)
}

// ReadClusterKey reads a file with a key on each line, and comments after #. The
// node uses the first and accepts all, so that members can change it one by one.
func ReadClusterKey(path string) (*ClusterKey, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var keys []ed25519.PrivateKey
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		secret, err := hex.DecodeString(line)
		if err != nil || len(secret) != clusterKeySize {
			return nil, fmt.Errorf("%s, line %d: it is not a key of %d hexadecimal digits, as \"keelmq init\" makes", path, i+1, 2*clusterKeySize)
		}
		seed, err := hkdf.Key(sha256.New, secret, nil, "keelmq peer identity", ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		keys = append(keys, ed25519.NewKeyFromSeed(seed))
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key", path)
	}
	// The certificate only carries the public key, which is all that is checked.
	template := &x509.Certificate{NotBefore: always, NotAfter: never}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, keys[0].Public(), keys[0])
	if err != nil {
		return nil, err
	}
	return &ClusterKey{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: keys[0]}},
		ClientAuth:   tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			shown := state.PeerCertificates[0].PublicKey
			if !slices.ContainsFunc(keys, func(key ed25519.PrivateKey) bool { return key.Public().(ed25519.PublicKey).Equal(shown) }) {
				return ErrOtherKey
			}
			return nil
		},
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}}, nil
}

// Config returns the settings of either side. They must not be changed.
func (k *ClusterKey) Config() *tls.Config { return k.config }

// IsOtherKey reports whether either side has refused the other's key. A client
// learns of its own refusal only in its first Read.
func IsOtherKey(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, ErrOtherKey) || ok && alert.Op == "remote error" && alert.Err.Error() == badCertificate.Error()
}

const badCertificate = tls.AlertError(42)
