package rocketmq

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
)

// MQAdmin runs mqadmin with args, which must name the name servers with -n, and returns what it prints.
func (r Release) MQAdmin(t testing.TB, args ...string) string {
	t.Helper()
	require.Contains(t, args, "-n", "without name servers, mqadmin looks for them on the internet")
	classPath, err := r.ClientClassPath()
	require.NoError(t, err)
	home := t.TempDir()
	require.NoError(t, makeHome(home, "tools"))
	cmd := Java(home, classPath, slices.Concat([]string{"org.apache.rocketmq.tools.command.MQAdminStartup"}, args)...)
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	stderrPath := filepath.Join(home, "stderr")

	starting.Lock()
	defer starting.Unlock()
	proc, err := procs.Run(cmd, stderrPath)
	require.NoError(t, err)
	defer time.AfterFunc(startTimeout, proc.Kill).Stop()
	<-proc.Done()

	stderr, err := os.ReadFile(stderrPath)
	require.NoError(t, err)
	_, how := proc.Exited()
	require.NoError(t, how, "mqadmin %q:\n%s%s", args, &stdout, stderr)
	// A failed command prints a stack trace and exits with status 0.
	require.NotContains(t, string(stderr), "Exception", "mqadmin %q:\n%s", args, &stdout)
	return stdout.String()
}
