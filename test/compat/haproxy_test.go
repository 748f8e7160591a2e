package compat

import (
	_ "embed"
	"fmt"
	"io"
	"net"
	"net/netip"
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
)

//go:embed haproxy.cfg
var haproxyConfig string

// balanced is a group of three that advertises the address of an HAProxy.
type balanced struct {
	keelmq
	front, control string
}

func startBalanced(t testing.TB) balanced {
	t.Helper()
	ports, err := procs.Reserve(3)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	b := balanced{newKeelmq(t, 3, "--advertise", ports.Addr(2)), ports.Addr(2), ports.Addr(1)}
	b.Start(t)

	ours := map[string]string{"10898": ports.Addr(0), "10900": b.front}
	for i, n := range b.Nodes {
		ours[fmt.Sprint(10909+10*i)], ours[fmt.Sprint(10911+10*i)], ours[fmt.Sprint(9880+i)] = n.VIPAddr, n.BrokerAddr, n.HTTPAddr
	}
	config := regexp.MustCompile(`\b\d{4,5}\b`).ReplaceAllStringFunc(haproxyConfig, func(port string) string {
		require.Contains(t, ours, port, "a port in haproxy.cfg")
		return fmt.Sprint(netip.MustParseAddrPort(ours[port]).Port())
	})
	dir := logDir(t, "haproxy")
	configPath, logPath := filepath.Join(dir, "haproxy.cfg"), filepath.Join(dir, "haproxy.log")
	config = fmt.Sprintf("global\n    stats socket %s level admin\n\n%s", b.control, config)
	require.NoError(t, os.WriteFile(configPath, []byte(config), 0o644))

	proc, err := procs.Run(exec.Command("haproxy", "-db", "-f", configPath), logPath)
	require.NoError(t, err)
	procstest.ShowLogOnFailure(t, logPath)
	t.Cleanup(proc.Kill)
	return b
}

// steer lets new connections go only to the given nodes.
func (b balanced) steer(t testing.TB, to ...*procs.Node) {
	t.Helper()
	// In this order, some node is always there to take them.
	var commands []string
	for _, n := range to {
		commands = append(commands, fmt.Sprintf("set server keelmq/%s state ready", n.Name))
	}
	for _, n := range b.Nodes {
		if !slices.Contains(to, n) {
			commands = append(commands, fmt.Sprintf("set server keelmq/%s state drain", n.Name))
		}
	}

	var conn net.Conn
	eventually(t, patience, func() (err error) {
		conn, err = net.Dial("tcp", b.control)
		return err
	})
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err := fmt.Fprintln(conn, strings.Join(commands, "; "))
	require.NoError(t, err)
	complaints, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Empty(t, strings.TrimSpace(string(complaints)))
}
