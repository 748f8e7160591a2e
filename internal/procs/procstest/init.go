package procstest

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Init runs "keelmq init" with args, and returns the folder that it wrote.
func Init(t testing.TB, args ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "config")
	if output, err := exec.Command(Binary(t), append([]string{"init", "--out", dir}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("keelmq init: %v\n%s", err, output)
	}
	return dir
}

// Keys is the files that protect nodes on 127.0.0.1.
type Keys struct {
	// PeerFlags turn on TLS between members, and ClientFlags on the client ports.
	PeerFlags, ClientFlags []string
	// CAFile verifies those ports.
	CAFile string
}

// NewKeys has "keelmq init" make Keys.
func NewKeys(t testing.TB) Keys {
	t.Helper()
	dir := filepath.Join(Init(t, "n0=127.0.0.1"), "n0")
	return Keys{
		PeerFlags:   []string{"--cluster-key-file", filepath.Join(dir, "cluster.key")},
		ClientFlags: []string{"--tls-cert-file", filepath.Join(dir, "tls.crt"), "--tls-key-file", filepath.Join(dir, "tls.key")},
		CAFile:      filepath.Join(dir, "ca.crt"),
	}
}
