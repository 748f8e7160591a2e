// Package securetest makes cluster keys for tests.
package securetest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/secure"
)

// Key returns the cluster key of a file with these lines.
func Key(t *testing.T, lines ...[]byte) *secure.ClusterKey {
	path := filepath.Join(t.TempDir(), "cluster.key")
	require.NoError(t, os.WriteFile(path, bytes.Join(lines, nil), 0o600))
	key, err := secure.ReadClusterKey(path)
	require.NoError(t, err)
	return key
}
