package raftlog

import (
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

func (g *Group) levels() levels {
	own := levels{Level: g.opts.knows.level}
	if g.raft.Load() != nil {
		own.GroupLevel = g.replica.Level()
	}
	return own
}

// stopIfTooOld stops the node if another member has seen the group go beyond this program.
// That is before it could vote or take an entry on that member's connection.
func (g *Group) stopIfTooOld(other levels) error {
	return g.fail(fsm.CheckLevel(other.GroupLevel, g.opts.knows.level))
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
	for _, member := range g.members() {
		if member.ID != g.ownID() {
			lowest = min(lowest, g.followers.get(member.ID, l.term).level)
		}
	}
	if lowest <= g.replica.Level() {
		return
	}
	err := l.Change(fsm.RaiseLevel{Level: lowest})
	if err == nil { // otherwise the next round tries again
		g.logger.Info("all members are upgraded: the group uses their new commands", "level", lowest)
	}
}
