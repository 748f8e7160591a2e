package procs

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestReservedPortsAreFreeButLocked(t *testing.T) {
	ports, err := Reserve(3)
	require.NoError(t, err)
	defer ports.Release()
	for i := range 3 {
		rival := &Ports{first: ports.Port(i)}
		require.Error(t, rival.lock(1))
		listener, err := net.Listen("tcp", ports.Addr(i))
		require.NoError(t, err)
		require.NoError(t, listener.Close())
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	const dirVariable = "PROCS_TEST_PARENT_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		child := exec.Command("sleep", "600")
		child.Stdout = os.Stdout
		p, err := Run(child, filepath.Join(dir, "log"))
		require.NoError(t, err)
		_, err = os.Stdout.WriteString("started\n")
		require.NoError(t, err)
		<-p.Done()
		return
	}

	// Parent and child both hold the pipe, so it ends only when both are gone.
	r, w, err := os.Pipe()
	require.NoError(t, err)
	defer r.Close()
	require.NoError(t, r.SetReadDeadline(time.Now().Add(time.Minute)))
	dir := t.TempDir()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), dirVariable+"="+dir)
	cmd.Stdout = w
	parent, err := Run(cmd, filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer parent.Kill()
	require.NoError(t, w.Close())
	line, err := bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "started\n", line)

	parent.Kill()
	_, err = io.ReadAll(r)
	require.NoError(t, err)
}

func TestNodesGetTheirOwnViewOfThePeers(t *testing.T) {
	t.Setenv("KEELMQ_DRAIN", "inherited")
	g, err := New(Options{
		Size: 2, Dir: t.TempDir(), Binary: "/bin/sh",
		Args:  []string{"-c", `echo "$KEELMQ_DRAIN$EXTRA $*"; exit 3`, "sh"},
		Flags: []string{"--extra"},
		Env:   []string{"EXTRA=given"},
		Dial:  func(from, to, addr string) string { return from + ">" + to + "@" + addr },
	})
	require.NoError(t, err)
	defer g.Close()
	require.NoError(t, g.Start())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.ErrorIs(t, g.WaitReady(ctx), ErrNotRunning)

	n0, n1 := g.Node("n0"), g.Node("n1")
	<-n0.Process().Done()
	exited, how := n0.Exited()
	require.True(t, exited)
	require.EqualError(t, how, "exit status 3")
	require.ErrorIs(t, n0.Stop(ctx), ErrNotRunning)
	log, err := os.ReadFile(n0.LogPath)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(string(log), "given --id n0 "), string(log))
	require.Contains(t, string(log), "--peers n0="+n0.PeerAddr+",n1=n0>n1@"+n1.PeerAddr+" --extra\n")
}
