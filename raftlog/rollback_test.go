package raftlog

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

// snapshot copies a member's folder, and returns how to put the copy back.
func (m *member) snapshot() (restore func()) {
	t, saved := m.c.t, filepath.Join(m.c.t.TempDir(), "copy")
	m.stop()
	require.NoError(t, os.RemoveAll(filepath.Join(m.dir, store.ReserveName)))
	require.NoError(t, os.CopyFS(saved, os.DirFS(m.dir)))
	m.start()
	m.c.converge()
	return func() {
		m.wipe()
		require.NoError(t, os.CopyFS(m.dir, os.DirFS(saved)))
	}
}

// roles returns the leader of three and its followers.
func (c *cluster) roles() (leader, a, b *member) {
	leader, _ = c.leader()
	return leader, c.others(leader)[0], c.others(leader)[1]
}

func (m *member) awaitSighting(of *member) {
	last := of.log.Last().Index
	eventually(m.c.t, "it knows how far the other is", func() bool { return m.sightings.of(of.self.id()).Held >= last })
}

func TestRolledBackMemberIsANewMember(t *testing.T) {
	for _, witness := range []string{"the leader", "a follower", "a restarted follower"} {
		t.Run(witness, func(t *testing.T) {
			c := startCluster(t, 3, nil)
			leader, restored, other := c.roles()
			restore := restored.snapshot()
			sent, formerSelf := c.send(5, 10), restored.self.id()
			c.converge()
			other.awaitSighting(restored)
			restore()
			if witness != "the leader" {
				leader.wipe() // nothing but the follower knows
			}
			if witness == "a restarted follower" {
				other.stop()
				other.start()
			}
			restored.start()
			eventually(t, "it has a new ID", func() bool { return restored.self.id() != formerSelf })
			if witness == "the leader" {
				c.requireMessages(sent)
				require.False(t, leader.config.isMember(formerSelf))
				return
			}
			other.tryElections()
			require.Empty(t, other.View().Leader, "it was elected with the restored member's vote")
		})
	}
}

func TestRolledBackMemberCannotElectOneThatIsBehind(t *testing.T) {
	c := startCluster(t, 3, nil)
	leader, restored, behind := c.roles()
	restore := restored.snapshot()
	behind.kill()
	sent, formerSelf := c.send(5, 10), restored.self.id()
	restore()
	restored.start()
	eventually(t, "it has a new ID", func() bool { return restored.self.id() != formerSelf })
	leader.kill()
	behind.start()
	behind.tryElections()
	require.Empty(t, behind.View().Leader)
	leader.start()
	c.requireMessages(sent)
}

func TestTruncationAndPowerLossRaiseNoAlarm(t *testing.T) {
	c := startCluster(t, 3, nil)
	ids := c.nodes[0].config.members()
	var sent []string
	for seed := range uint64(3) {
		// The leader has entries that nobody else gets, and that the next one replaces.
		old, lead := c.leader()
		strand(c, old, lead)
		awaitSuccessor(c, old)
		sent = append(sent, c.send(2, 10)...)
		for _, m := range c.others(old) {
			cut(old, m, false)
		}
		c.requireMessages(sent)

		for _, m := range c.nodes {
			m.Halt()
			require.NoError(t, m.disk.PowerLoss(seed))
			m.kill()
		}
		c.startAll()
		c.requireMessages(sent)
	}
	require.Equal(t, ids, c.nodes[0].config.members())
}

func TestNodeKeepsCommittedEntriesThatTheGroupHasLost(t *testing.T) {
	for _, path := range []string{"truncation", "checkpoint", "cut"} {
		t.Run(path, func(t *testing.T) {
			c := startCluster(t, 3, nil)
			keeper, restored, behind := c.roles()
			behind.kill()
			restore := restored.snapshot()
			sent := c.send(30, 1<<10)
			keeper.stop()
			restore()
			restored.start() // nobody who knows better is up
			behind.start()
			if path == "checkpoint" {
				c.send(60, 4<<10) // it drops more entries than the keeper has
				c.retain()
				for _, m := range []*member{restored, behind} { // no request from before that is left waiting
					m.stop()
				}
				restored.start()
				behind.start()
			}
			c.send(1, 10)

			keeper.disk = faultfs.New()
			if path == "cut" {
				segment := keeper.openSegment()
				require.NoError(t, faultfs.Flip(segment, 0.5))
				damaged, err := os.ReadFile(segment)
				require.NoError(t, err)
				_, err = keeper.open()
				require.ErrorContains(t, err, "keelmq recover")
				kept, err := os.ReadFile(segment)
				require.NoError(t, err)
				require.Equal(t, damaged, kept)
				return
			}
			keeper.start()
			<-keeper.Done()
			require.ErrorContains(t, keeper.Err(), "keelmq recover")
			got, err := keeper.read()
			require.NoError(t, err)
			require.Equal(t, sent, got)
			c.nodes = c.others(keeper)
			c.send(1, 10)
		})
	}
}
