package raftlog

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

// lateMarker returns how to give the stopped member the marker that it has now, as
// if it had crashed before writing the next. Its sightings are as late.
func (m *member) lateMarker() (crash func()) {
	t, path := m.c.t, filepath.Join(m.dir, store.MarkerName)
	m.stop()
	marker, err := os.ReadFile(path)
	require.NoError(t, err)
	m.start()
	m.c.converge()
	return func() {
		m.stop()
		m.disk = faultfs.New()
		require.NoError(t, os.WriteFile(path, marker, 0o600))
		require.NoError(t, os.RemoveAll(filepath.Join(m.dir, sightingsName)))
	}
}

// rot changes a message's body in the open segment.
func (m *member) rot(body string) {
	data, err := os.ReadFile(m.openSegment())
	require.NoError(m.c.t, err)
	data[bytes.Index(data, []byte(body))] ^= 1
	require.NoError(m.c.t, os.WriteFile(m.openSegment(), data, 0o600))
}

func TestNodeThatCutOffRotVotesOnlyForALogThatHasIt(t *testing.T) {
	for name, rotten := range map[string]int{"before whole entries": 0, "in the last entry": 2} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 3, nil)
			leader, cutter, behind := c.roles()
			crash, id := cutter.lateMarker(), cutter.self.id()
			behind.kill()
			sent := c.send(rotten, 10)
			if rotten > 0 {
				behind.start()
				c.converge()
				behind.kill()
			}
			sent = append(sent, c.send(3-rotten, 10)...)
			leader.kill()
			crash()
			cutter.rot(sent[rotten])

			behind.start()
			for range 2 { // the doubt outlasts the signs of it
				cutter.kill()
				cutter.start()
				cutter.tryElections()
				behind.tryElections()
				require.Empty(t, behind.View().Leader)
			}
			leader.start()
			c.requireMessages(sent)
			require.Equal(t, id, cutter.self.id())
		})
	}
}

func TestNodesThatAllCutOffATornWriteElect(t *testing.T) {
	c := startCluster(t, 3, nil)
	sent := c.send(1, 10)
	var crashes []func()
	for _, m := range c.nodes {
		c.converge()
		crashes = append(crashes, m.lateMarker())
	}
	torn := c.send(3, 10)
	c.converge()
	for _, m := range c.nodes {
		m.Halt()
	}
	for i, m := range c.nodes {
		crashes[i]()
		m.rot(torn[i%2])
	}
	c.startAll()
	c.requireMessages(append(sent, torn[0]))
}

func TestLoneNodeKeepsWhatFollowsARottenBodyThatIsNewerThanItsMarker(t *testing.T) {
	c := startCluster(t, 1, func(o *Options) { o.Peers = nil })
	m := c.nodes[0]
	crash := m.lateMarker()
	sent := c.send(3, 10)
	crash()
	m.rot(sent[1])
	m.start()
	c.converge()
	records := m.replica.Records()
	_, err := records.InQueue(topic, 0, 1)
	require.ErrorContains(t, err, "is damaged")
	record, err := records.InQueue(topic, 0, 2)
	require.NoError(t, err)
	require.Equal(t, sent[2], string(record.Body))
}

func TestDoubtOverAShortTailOfALaterTermRaisesNoAlarm(t *testing.T) {
	c := startCluster(t, 1, func(o *Options) { o.Peers = nil })
	m := c.nodes[0]
	c.send(3, 10)
	m.Halt()
	m.workers.Wait()
	last := m.log.Last()
	m.votes.mu.Lock()
	m.votes.term, m.votes.reached = last.Term+2, store.Reach{Term: last.Term + 1, Index: 2}
	m.votes.mu.Unlock()
	seen := sighting{Term: last.Term + 2, Match: last.Index, Held: last.Index, HeldSince: last.Term + 2}
	require.NoError(t, m.rollback.checkSighting(m.self.id(), "n1", seen))
	seen.Match++
	require.ErrorIs(t, m.rollback.checkSighting(m.self.id(), "n1", seen), errRolledBack)
}
