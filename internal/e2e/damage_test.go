package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/message"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

// rot changes the first byte of a text in a node's first segment.
func rot(t *testing.T, n *procs.Node, text string) {
	f, err := os.OpenFile(filepath.Join(n.DataDir, fmt.Sprintf("%020d.seg", 1)), os.O_RDWR, 0)
	require.NoError(t, err)
	defer f.Close()
	data, err := os.ReadFile(f.Name())
	require.NoError(t, err)
	_, err = f.WriteAt([]byte{'?'}, int64(bytes.Index(data, []byte(text))))
	require.NoError(t, err)
}

// readsFromDisk stores a message, restarts the group so that no node has it in
// memory, and returns the leader and the requests that read the message.
func readsFromDisk(t *testing.T, g *procs.Group, text string) (*procs.Node, map[string]*Command) {
	leader, _ := roles(t, g)
	c := dial(t, leader.BrokerAddr)
	c.must(createTopic("t", 1))
	c.must(with(send("t", text), Text("i", string(message.Properties("").With(message.PropertyKeys, "k")))))
	var record message.Record
	_, err := record.Decode(c.must(pull("t", 0)).Body)
	require.NoError(t, err)
	c.Close()
	g.Kill()
	require.NoError(t, g.Start())
	require.NoError(t, g.WaitReady(t.Context()))
	leader, _ = roles(t, g)
	return leader, map[string]*Command{
		"pull":      pull("t", 0),
		"position":  NewCommand(ViewMessageByID, Number("offset", record.Position)),
		"key":       NewCommand(QueryMessage, Text("topic", "t"), Text("key", "k"), Number("maxNum", 1), Number("beginTimestamp", 0), Number("endTimestamp", 1<<60)),
		"send back": NewCommand(SendMessageBack, Number("offset", record.Position), Text("group", "g"), Number("delayLevel", 1)),
	}
}

func TestReadWaitsForARepair(t *testing.T) {
	const text = "a body that rots"
	leader, reads := readsFromDisk(t, start(t, 3), text)
	c := dial(t, leader.BrokerAddr)
	for name, read := range reads {
		rot(t, leader, text)
		reply := c.ask(read)
		require.Equal(t, Success, reply.Code, "%s: %s", name, reply.Remark)
		require.True(t, name == "send back" || bytes.Contains(reply.Body, []byte(text)), name)
	}
}

func TestReadOfALostMessageNamesNoFolder(t *testing.T) {
	const text = "a body that rots"
	n, reads := readsFromDisk(t, start(t, 1), text)
	rot(t, n, text)
	c := dial(t, n.BrokerAddr)
	for name, read := range reads {
		reply := c.ask(read)
		require.Contains(t, reply.Remark, "is damaged", name)
		require.NotContains(t, reply.Remark, string(filepath.Separator), name)
	}
}
