package core

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/released"
)

func buildRelease(t *testing.T, commit string) string {
	binary, err := released.Build(commit)
	require.NoError(t, err)
	return binary
}

// installation is a group whose program can be replaced, as a package manager would.
type installation struct {
	*procs.Group
	t    *testing.T
	path string
}

func install(t *testing.T, binary string, size int) installation {
	in := installation{t: t, path: filepath.Join(t.TempDir(), "keelmq")}
	in.replace(binary)
	in.Group = procstest.New(t, procs.Options{Size: size, Binary: in.path, Flags: []string{"--segment-size", "64KiB", "--leader-idle", "2s"}})
	return in
}

func (in installation) replace(binary string) {
	require.NoError(in.t, os.RemoveAll(in.path))
	require.NoError(in.t, os.Symlink(binary, in.path))
}

func (in installation) try(stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(in.t.Context(), in.path, args...)
	cmd.Stdin, cmd.Env = strings.NewReader(stdin), []string{"NAMESRV_ADDR=" + strings.Join(in.NameServers(), ";")}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("keelmq %s: %w: %s", args, err, &stderr)
	}
	return string(stdout), err
}

func (in installation) run(stdin string, args ...string) string {
	in.t.Helper()
	stdout, err := in.try(stdin, args...)
	require.NoError(in.t, err)
	return stdout
}

// servingNode matches the first half of an offset ID, which is the address of the node that was asked.
var servingNode = regexp.MustCompile(`"offsetId":"[0-9A-F]{16}`)

// placements returns all that is stored about the messages of a topic, whichever node leads.
func (in installation) placements(topic string) string {
	return servingNode.ReplaceAllString(in.run("", "consume", topic, "--json"), `"position":"`)
}

func (in installation) awaitLog(n *procs.Node, text string) {
	require.Eventually(in.t, func() bool {
		log, err := os.ReadFile(n.LogPath)
		return err == nil && strings.Contains(string(log), text)
	}, time.Minute, 10*time.Millisecond, "the log of %s never says %q", n.Name, text)
}

func TestUpgradeFromFormat1(t *testing.T) {
	old, current := buildRelease(t, released.Format1), procstest.Binary(t)
	in := install(t, old, 3)
	procstest.Up(t, in.Group)
	var lines []string
	for i := range 3000 {
		lines = append(lines, fmt.Sprintf("order %04d\n", i))
	}
	in.run("", "send", "later", "--delay", "720h", "kept")
	in.run("", "send", "doomed", "--delay", "720h", "deleted with its topic")
	for chunk := range slices.Chunk(lines, 500) {
		in.run(strings.Join(chunk, ""), "send", "orders", "--order-key", "k", "--key", "found")
	}
	in.run("", "consume", "orders", "--group", "billing", "--count", "1000")
	placed := in.placements("orders")
	backup := filepath.Join(t.TempDir(), "backup")
	in.run("", "backup", backup)

	holdsAll := func(in installation) {
		require.Equal(t, strings.Join(lines, ""), in.run("", "consume", "orders"))
		require.Equal(t, strings.Join(lines[1000:], ""), in.run("", "consume", "orders", "--group", "billing"))
		require.Contains(t, in.run("", "message", "orders", "--key", "found"), "order 2999")
		require.Contains(t, in.run("", "pending"), "later")
	}

	t.Log("a mixed group refuses clearly")
	first := in.Nodes[0]
	first.Kill()
	in.replace(current)
	require.NoError(t, first.Start())
	in.awaitLog(first, "another version of keelmq")

	t.Log("the upgrade may be killed at any point")
	for pause := time.Duration(0); pause < 200*time.Millisecond; pause += 7 * time.Millisecond {
		in.Kill()
		require.NoError(t, in.Start())
		time.Sleep(pause) // it chooses where the kill lands, and any place is right
	}
	procstest.Up(t, in.Group)
	require.Equal(t, placed, in.placements("orders"), "offsets, IDs and times stay")
	holdsAll(in)
	in.run("", "topic", "delete", "doomed", "--yes")
	require.Eventually(t, func() bool { return !strings.Contains(in.run("", "pending"), "doomed") }, time.Minute, 50*time.Millisecond)

	t.Log("an old backup restores, and can be added to")
	restored := install(t, current, 1)
	restored.run("", "restore", backup, "--data", restored.Nodes[0].DataDir)
	procstest.Up(t, restored.Group)
	holdsAll(restored)
	in.run("", "backup", backup)
	in.run("", "verify", backup)

	t.Log("the earlier release refuses what it cannot read")
	in.Kill()
	for _, n := range in.Nodes {
		in.run("", "verify", n.DataDir)
	}
	in.replace(old)
	for _, dir := range []string{first.DataDir, backup} {
		_, err := in.try("", "verify", dir)
		require.ErrorContains(t, err, "format 2")
	}
}
