package internal

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheProductImportsNoTestSupport(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../cmd/keelmq", "../client", "../keelmqtest").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "keelmq/internal/relay")
	require.NotRegexp(t, `keelmq/internal/(e2e|faultfs|fuzztest|grpctest|procs/procstest)`, string(out))
}
