package raftlog

import (
	"bytes"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
)

// releases plays members of different releases, in which every send of "new" is a command of level 2.
type releases map[string]int

func (r releases) tune(o *Options) {
	o.knows = vocabulary{level: r[o.Name], levelOf: func(c fsm.Commands) int { return 1 + int(flag(bytes.Contains(c, []byte("new")))) }}
}

func (r releases) restart(m *member, level int) {
	if m.Group != nil {
		m.stop()
	}
	r[m.name] = level
	m.start()
}

func levelsAt(leader *member) map[string]int {
	levels := map[string]int{}
	for _, m := range leader.Status().Members {
		levels[m.Name] = m.Level
	}
	return levels
}

func TestNewCommandsWaitForEveryMember(t *testing.T) {
	r := releases{"n0": 2, "n1": 2, "n2": 1}
	c := startCluster(t, 3, r.tune)
	old := c.nodes[2]
	refused := func(want map[string]int) {
		t.Helper()
		leader, lead := c.leader()
		eventually(t, "the leader has heard the levels", func() bool { return maps.Equal(levelsAt(leader), want) })
		leader.changeMu.Lock()
		lead.raiseLevel()
		leader.changeMu.Unlock()
		_, err := lead.Do(appendOf("new"))
		require.ErrorContains(t, err, "until all its members are upgraded")
	}
	handTo := func(m *member) {
		_, lead := c.leader()
		_, err := lead.Transfer(m.name)
		require.NoError(t, err)
	}
	handTo(c.nodes[0])
	refused(r)
	sent := c.send(1, 10)

	old.stop()
	handTo(c.nodes[1])
	refused(map[string]int{"n0": 2, "n1": 2, "n2": 0})

	r.restart(old, 3)
	eventually(t, "the level is raised", func() bool { return old.replica.Level() == 2 })
	c.converge()
	old.stop()
	handTo(c.nodes[0]) // the next leader has the level from the log
	_, lead := c.leader()
	_, err := lead.Do(appendOf("new"))
	require.NoError(t, err)
	c.requireMessages(append(sent, "new"))
}

func TestNodeThatIsTooOldForItsGroupRefuses(t *testing.T) {
	const tooOld = "too old for its group"
	r := releases{"n0": 2, "n1": 2, "n2": 2}
	c := startCluster(t, 3, r.tune)
	leader, lead := c.leader()
	m := c.others(leader)[0]
	eventually(t, "the level is raised", func() bool { return m.replica.Level() == 2 })
	sent := c.send(3, 10)

	m.stop()
	r[m.name] = 1
	_, err := m.open()
	require.ErrorContains(t, err, tooOld, "its own log says so")
	r.restart(m, 2)
	c.requireMessages(sent)

	joiner := c.add()
	r.restart(joiner, 1)
	require.ErrorContains(t, lead.AddMember(joiner.name, c.peers[joiner.name], false), tooOld)

	m.wipe()
	r[m.name] = 1
	m.Group, err = m.open()
	if err == nil { // or the leader has called while it started
		eventually(t, "it stops", func() bool { return m.Err() != nil })
		require.Zero(t, m.log.Last().Index)
		err = m.Err()
	}
	require.ErrorContains(t, err, tooOld, "the handshake says so")
}

func TestStoppedMembersAnnouncementRaisesNoLevel(t *testing.T) {
	r := releases{"n0": 2, "n1": 2, "n2": 1}
	c := startCluster(t, 3, r.tune)
	_, lead := c.leader()
	_, err := lead.Transfer("n0")
	require.NoError(t, err)
	leader, lead := c.leader()
	leader.changeMu.Lock()
	defer leader.changeMu.Unlock()

	m := c.nodes[2]
	id := m.self.id()
	r.restart(m, 2)
	eventually(t, "the leader has heard the levels", func() bool { return maps.Equal(levelsAt(leader), r) })
	m.stop()
	eventually(t, "the leader has noticed", func() bool { return leader.followers.get(id, lead.term).watches == 0 })
	lead.raiseLevel()
	require.Equal(t, 1, leader.replica.Level())
}
