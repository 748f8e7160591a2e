package core

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const insideVariable = "KEELMQ_TEST_MAY_MOUNT"

// mayMount runs the test again in namespaces of its own, where it can mount a
// file system without being root, and reports whether this is that run.
func mayMount(t *testing.T) bool {
	if os.Getenv(insideVariable) != "" {
		return true
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), insideVariable+"=1", "KEELMQ_TEST_BINARY="+procstest.Binary(t))
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := again.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return false
}

func TestFullDisk(t *testing.T) {
	if !mayMount(t) {
		return
	}
	g := procstest.New(t, procs.Options{Flags: []string{"--segment-size", "1MiB", "--leader-idle", "3s"}})
	disks := map[*procs.Node]string{}
	for _, n := range g.Nodes {
		disks[n] = t.TempDir()
		require.NoError(t, syscall.Mount("tmpfs", disks[n], "tmpfs", 0, "size=32m"))
		defer func() {
			g.Kill()
			require.NoError(t, syscall.Unmount(disks[n], 0))
		}()
		n.Flags = []string{"--data", filepath.Join(disks[n], "data")}
	}
	ballast := func(n *procs.Node) string { return filepath.Join(disks[n], "someone else's") }
	takeAll := func(n *procs.Node) {
		require.ErrorIs(t, os.WriteFile(ballast(n), make([]byte, 32<<20), 0o600), syscall.ENOSPC)
	}
	procstest.Up(t, g)
	small := procstest.Leader(t, g)

	var conn *remoting.Conn
	ask := func(code remoting.Code, body []byte, fields ...remoting.Field) *remoting.Command {
		fields = append(fields, remoting.Text("topic", "t"), remoting.Text("consumerGroup", "g"), remoting.Number("queueId", 0))
		reply, err := conn.Call(t.Context(), remoting.NewCommand(code, fields...).WithBody(body))
		require.NoError(t, err)
		return reply
	}
	redial := func() {
		var err error
		conn, err = remoting.Dial(t.Context(), small.BrokerAddr, nil)
		require.NoError(t, err)
	}
	body, stored := bytes.Repeat([]byte("x"), 64<<10), 0
	send := func() *remoting.Command {
		reply := ask(remoting.SendMessage, body, remoting.Text("defaultTopic", message.TemplateTopic),
			remoting.Number("sysFlag", 0), remoting.Number("bornTimestamp", 0), remoting.Number("flag", 0))
		if reply.Code == remoting.Success {
			stored++
		} else {
			require.Equal(t, remoting.ServiceNotAvailable, reply.Code, reply.Remark)
		}
		return reply
	}
	eventually := func(condition func() bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline))
		}
	}
	redial()

	// Another program takes the leader's very last byte. That fails no send.
	takeAll(small)
	for range 100 {
		require.NoError(t, send().Err())
	}
	require.NotEqual(t, small, procstest.Leader(t, g))

	refusals := 0
	eventually(func() bool { // a lone refusal may be only the pace
		refusals++
		if send().Code == remoting.Success {
			refusals = 0
		}
		return refusals > 100
	})
	require.Regexp(t, `the disk of n\d:\S+ is full`, send().Remark)

	// With the last byte gone everywhere, all start again, and consumers drain.
	g.Kill()
	for _, n := range g.Nodes {
		takeAll(n)
	}
	require.NoError(t, g.Start())
	small = procstest.Leader(t, g)
	redial()
	for offset := range stored {
		require.NoError(t, ask(remoting.PullMessage, nil,
			remoting.Number("queueOffset", offset), remoting.Number("maxMsgNums", 1), remoting.Number("sysFlag", remoting.PullSubscription)).Err())
		require.NoError(t, ask(remoting.UpdateConsumerOffset, nil, remoting.Number("commitOffset", offset+1)).Err())
	}
	require.Equal(t, remoting.ServiceNotAvailable, send().Code)

	// Retention works there too, and makes room by itself, also on the node that fell behind.
	g.Kill()
	for _, n := range g.Nodes {
		n.Flags = append(n.Flags, "--retention-size", "1MiB")
	}
	procstest.Up(t, g)
	redial()
	eventually(func() bool { return ask(remoting.GetMinOffset, nil).Fields.Get("offset") != "0" })
	for _, n := range g.Nodes {
		require.NoError(t, os.Remove(ballast(n)))
	}
	eventually(func() bool { return send().Code == remoting.Success })
}
