package rocketmq

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/maven"
)

// Shell starts one JVM, which costs more than many commands, and returns a function
// that runs mqadmin in it against nameServers. That returns all that mqadmin printed.
// The command "setProperty NAME VALUE" sets a system property for those that follow.
// toolsYML is the lines of its conf/tools.yml, which holds its credentials.
func (r Release) Shell(t testing.TB, nameServers []string, toolsYML ...string) func(args ...string) string {
	t.Helper()
	require.NotEmpty(t, nameServers, "without name servers, mqadmin looks for them on the internet")
	classPath, err := r.ClientClassPath()
	require.NoError(t, err)
	module, err := maven.ModuleDir()
	require.NoError(t, err)
	home, list := t.TempDir(), strings.Join(nameServers, ";")
	require.NoError(t, makeHome(home, "tools"))
	if toolsYML != nil {
		require.NoError(t, os.WriteFile(filepath.Join(home, "conf", "tools.yml"), []byte(strings.Join(toolsYML, "\n")), 0o600))
	}
	cmd := Java(home, classPath, "-Drocketmq.namesrv.addr="+list, filepath.Join(module, "rocketmq", "Shell.java"))
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	kill := func() { _ = cmd.Process.Kill() }
	t.Cleanup(func() {
		kill()
		_ = cmd.Wait() // it reports the kill
	})
	output := bufio.NewReader(stdout)
	return func(args ...string) string {
		t.Helper()
		defer time.AfterFunc(startTimeout, kill).Stop()
		_, err := fmt.Fprintln(stdin, strings.Join(append(args, "-n", list), "\t"))
		require.NoError(t, err)
		text, err := output.ReadString('\f')
		require.NoError(t, err, "mqadmin %q:\n%s", args, text)
		return strings.TrimSpace(text)
	}
}
