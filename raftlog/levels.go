package raftlog

import (
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// A leader proposes only commands of the group's level, which is in the replicated state.
// It raises that once every member, up or down, has told it of a higher one in its term.

// vocabulary is the commands that a program knows.
type vocabulary struct {
	level   int
	levelOf func(fsm.Commands) int
}

// levels is what each side of a handshake says about versions.
type levels struct {
	// Level is the highest that the node knows.
	Level int `json:"level,omitempty"`
	// GroupLevel is the one in its replica, if that is open.
	GroupLevel int `json:"groupLevel,omitempty"`
}

// levelCheck is the handshake's part about versions. A node stops rather than
// take part in a group whose commands it may not know.
type levelCheck struct {
	life    *lifetime
	known   int
	raft    *atomic.Pointer[raft.Raft]
	storage *storage
}

func (c *levelCheck) own() levels {
	own := levels{Level: c.known}
	if c.raft.Load() != nil {
		own.GroupLevel = c.storage.replica.Level()
	}
	return own
}

// stopIfTooOld stops the node if another member has seen the group go beyond this program.
// That is before it could vote or take an entry on that member's connection.
func (c *levelCheck) stopIfTooOld(other levels) error {
	return c.life.fail(fsm.CheckLevel(other.GroupLevel, c.known))
}

// checkLevel refuses commands that some member may not know.
func (l *Leadership) checkLevel(commands fsm.Commands) error {
	knows, level := &l.group.opts.knows, l.group.replica.Level()
	if level >= knows.level {
		return nil // so outside an upgrade no command is looked at
	}
	if needed := knows.levelOf(commands); needed > level {
		return message.Errorf(message.Unavailable, "this needs commands of level %d, and the group is at level %d until all its members are upgraded and up: nothing was stored", needed, level)
	}
	return nil
}

// raiseLevel takes the group to the lowest level among its members. The caller holds changeMu.
func (l *Leadership) raiseLevel() {
	g := l.group
	lowest := g.opts.knows.level
	for _, member := range g.config.members() {
		if member.ID == g.self.id() {
			continue
		}
		f := g.followers.get(member.ID, l.term)
		if f.watches == 0 {
			return // it may come back with an older program than the one that it announced
		}
		lowest = min(lowest, f.level)
	}
	if lowest <= g.replica.Level() {
		return
	}
	err := l.Change(fsm.RaiseLevel{Level: lowest})
	if err == nil { // otherwise the next round tries again
		g.logger.Info("all members are upgraded: the group uses their new commands", "level", lowest)
	}
}
