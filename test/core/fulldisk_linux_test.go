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
	small, disk := g.Nodes[1], t.TempDir()
	require.NoError(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"))
	defer func() {
		g.Kill()
		require.NoError(t, syscall.Unmount(disk, 0))
	}()
	small.Flags = []string{"--data", filepath.Join(disk, "data")}
	ballast := filepath.Join(disk, "someone else's")
	require.NoError(t, os.WriteFile(ballast, make([]byte, 6<<20), 0o600))
	procstest.Up(t, g)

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
		reply := ask(remoting.SendMessage, body, remoting.Text("defaultTopic", remoting.TemplateTopic),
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
	refusals := 0
	eventually(func() bool { // a lone refusal may be only the pace
		reply := send()
		if refusals++; reply.Code == remoting.Success {
			refusals = 0
		}
		return refusals > 100
	})
	require.Greater(t, stored, 100)
	require.Contains(t, send().Remark, "the disk of n1:"+disk)

	// Another program takes the very last byte, while that node leads.
	eventually(func() bool {
		return ask(remoting.TransferLeader, nil, remoting.Text("to", small.Name)).Code == remoting.Success
	})
	require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 32<<20), 0o600), syscall.ENOSPC)
	for offset := range 500 {
		require.NoError(t, ask(remoting.UpdateConsumerOffset, nil, remoting.Number("commitOffset", offset%stored)).Err())
	}
	for offset := range stored {
		require.NoError(t, ask(remoting.PullMessage, nil,
			remoting.Number("queueOffset", offset), remoting.Number("maxMsgNums", 1), remoting.Number("sysFlag", remoting.PullSubscription)).Err())
	}
	require.Equal(t, remoting.ServiceNotAvailable, send().Code)
	pid := small.Process().Pid()

	require.NoError(t, os.Remove(ballast))
	eventually(func() bool { return send().Code == remoting.Success })
	require.Equal(t, pid, small.Process().Pid())
	require.True(t, small.Running())

	// Retention also works on a disk that is full, and makes room by itself.
	g.Kill()
	require.NoError(t, os.WriteFile(ballast, make([]byte, 9<<20), 0o600))
	for _, n := range g.Nodes {
		n.Flags = append(n.Flags, "--retention-size", "2MiB")
	}
	procstest.Up(t, g)
	redial()
	eventually(func() bool { return send().Code == remoting.Success })
	require.NotEqual(t, "0", ask(remoting.GetMinOffset, nil).Fields.Get("offset"))
}
