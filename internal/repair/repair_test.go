package repair_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const scrubOften = 20 * time.Millisecond

var harms = map[string]func(path string) error{
	"flipped":   func(path string) error { return faultfs.Flip(path, 0.5) },
	"truncated": func(path string) error { return os.Truncate(path, 100) },
	"deleted":   os.Remove,
}

// fill leaves sealed segments and ten messages in the open one, all on disk only.
func fill(c *cluster) []string {
	sent := c.send(45, 4<<10)
	_, lead := c.leader()
	require.NoError(c.t, lead.Roll())
	sent = append(sent, c.send(10, 4<<10)...)
	c.converge()
	for _, m := range c.nodes {
		m.stop()
	}
	return sent
}

func awaitContent(t *testing.T, path string, want []byte) {
	t.Helper()
	eventually(t, filepath.Base(path)+" is whole again", func() bool {
		got, _ := os.ReadFile(path)
		return string(got) == string(want)
	})
}

func TestScrubRepairsEveryKindOfFile(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := newCluster(t, size, nil)
			c.scrubInterval = scrubOften
			c.start()
			sent := fill(c)
			c.startAll()
			kinds := []store.FileKind{store.KindIndex, store.KindCheckpoint, store.KindSegment}
			if size == 1 {
				kinds = kinds[:2] // these it can rebuild alone
			}
			for _, kind := range kinds {
				for _, harm := range harms {
					path := c.nodes[0].files(kind)[1]
					want, err := os.ReadFile(path)
					require.NoError(t, err)
					require.NoError(t, harm(path))
					awaitContent(t, path, want)
				}
			}
			c.requireMessages(sent)
		})
	}
}

func TestReadFindsDamageInOneFileAtDifferentPlacesOnAllNodes(t *testing.T) {
	c := startCluster(t, 3, nil)
	sent := fill(c)
	for i, m := range c.nodes {
		require.NoError(t, faultfs.Flip(m.files(store.KindSegment)[1], 0.2+0.3*float64(i)))
		require.NoError(t, faultfs.Flip(m.files(store.KindIndex)[0], 0.01))
	}
	c.startAll()
	for _, m := range c.nodes {
		failed := false
		eventually(t, "it reads everything", func() bool {
			got, err := m.read()
			require.Equal(t, sent[:len(got)], append([]string{}, got...), "damaged bytes were served")
			failed = failed || err != nil
			return err == nil
		})
		require.True(t, failed)
	}
	c.requireMessages(sent)
}

func TestOpenSegmentsDamagedOnAllNodesAreRepairedAtStart(t *testing.T) {
	c := startCluster(t, 3, nil)
	sent := fill(c)
	require.NoError(t, faultfs.Flip(c.nodes[0].openSegment(), 0.2))
	require.NoError(t, faultfs.Flip(c.nodes[1].openSegment(), 0.7))
	require.NoError(t, os.Remove(c.nodes[2].openSegment()))
	c.startAll()
	c.requireMessages(sent)
	require.NotContains(t, c.nodes[2].logs.String(), "new member")
}

func TestNodeThatCannotBeRepairedRejoinsAsANewMember(t *testing.T) {
	c := startCluster(t, 3, nil)
	m := c.nodes[2]
	c.send(10, 4<<10)
	c.converge()
	formerSelf := m.identity()
	m.stop()
	c.send(5, 30<<10)
	c.retain() // no peer has its open segment now
	require.NoError(t, faultfs.Flip(m.openSegment(), 0.5))
	leader, _ := c.leader()
	want, err := leader.read()
	require.NoError(t, err)

	m.start()
	require.NotEqual(t, formerSelf, m.identity())
	c.requireMessages(want)
}

func TestDamagedEntryIsNeverReplicated(t *testing.T) {
	c := startCluster(t, 3, nil)
	sent := fill(c)
	c.nodes[2].wipe()
	for i, m := range c.nodes[:2] {
		require.NoError(t, faultfs.Flip(m.files(store.KindSegment)[0], 0.3+0.4*float64(i)))
	}
	c.startAll()
	c.converge()
	got, err := c.nodes[2].read()
	require.NoError(t, err)
	require.Equal(t, sent, got)
}

func TestDamagedBaseCheckpointIsFetched(t *testing.T) {
	c := startCluster(t, 3, nil)
	c.send(5, 30<<10)
	c.retain()
	fill(c)
	m := c.nodes[0]
	path := m.files(store.KindCheckpoint)[0]
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, faultfs.Flip(path, 0.5))
	c.startAll()
	awaitContent(t, path, want)
	eventually(t, "the entry before the base is back", func() bool {
		_, err := m.Replica().Log().Entry(m.Replica().Log().First() - 1)
		return err == nil
	})
}

func TestLoneNodeNamesWhatIsLostAndServesTheRest(t *testing.T) {
	for _, segment := range []string{"sealed", "open"} {
		t.Run(segment, func(t *testing.T) {
			c := newCluster(t, 1, func(o *raftlog.Options) { o.Peers = nil })
			c.scrubInterval = scrubOften
			c.start()
			sent, m := fill(c), c.nodes[0]
			path := m.files(store.KindSegment)[1]
			if segment == "open" {
				path = m.openSegment()
			}
			require.NoError(t, faultfs.Flip(path, 0.55))
			m.start()
			c.leader()

			var lost []int
			records := m.Replica().Records()
			for offset, body := range sent {
				if record, err := records.InQueue(topic, 0, int64(offset)); err != nil {
					require.ErrorContains(t, err, filepath.Base(path))
					lost = append(lost, offset)
				} else {
					require.Equal(t, body, string(record.Body))
				}
			}
			require.Len(t, lost, 1)
			named := fsm.Loss{Topic: topic, First: int64(lost[0]), Last: int64(lost[0])}.String()
			eventually(t, "the log names the range", func() bool { return strings.Contains(m.logs.String(), named) })
			c.send(20, 4<<10)
			m.stop()
			m.start()
			c.send(1, 10)
		})
	}
}
