package procs

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// Init runs "keelmq init" with args, which writes a new folder dir.
func Init(binary, dir string, args ...string) error {
	if output, err := exec.Command(binary, append([]string{"init", "--out", dir}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("keelmq init: %w\n%s", err, output)
	}
	return nil
}

// Keys is the files that protect nodes on 127.0.0.1.
type Keys struct {
	// PeerFlags turn on TLS between members, and ClientFlags on the client ports.
	PeerFlags, ClientFlags []string
	// CAFile verifies those ports.
	CAFile string
}

// NewKeys has "keelmq init" make Keys in a new folder dir.
func NewKeys(binary, dir string) (Keys, error) {
	node := filepath.Join(dir, "n0")
	return Keys{
		PeerFlags:   []string{"--cluster-key-file", filepath.Join(node, "cluster.key")},
		ClientFlags: []string{"--tls-cert-file", filepath.Join(node, "tls.crt"), "--tls-key-file", filepath.Join(node, "tls.key")},
		CAFile:      filepath.Join(node, "ca.crt"),
	}, Init(binary, dir, "n0=127.0.0.1")
}
