package raftlog

import (
	"errors"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/pause"
)

var errOvertaken = errors.New("retention has overtaken the request")

// fits reports whether a member has room for entries of a size.
func fits(size int64, state disk.State) bool { return size == 0 || size <= state.Room() }

func (t *transport) awaitRoomFor(id raft.ServerID, x *exchange) error {
	return t.awaitRoom(id, x.req.Term, x.req.PrevLogEntry, func(d disk.State) bool { return fits(x.size, d) })
}

// awaitRoom holds back a request, which continues the log after an entry, for as long
// as the member's disk cannot take it. Heartbeats go on, and bring new reports.
func (t *transport) awaitRoom(id raft.ServerID, term, after uint64, hasRoom func(disk.State) bool) error {
	for {
		f := t.followers.get(id, term)
		switch {
		case !f.reported || hasRoom(f.disk) || !t.config.isMember(id):
			return nil
		case !t.leads(term):
			return errDeposed
		case after+1 < t.log.First():
			return errOvertaken // the library sends the base instead, which frees the member's disk
		case f.phase != PhaseFull && f.watches > 0:
			t.logger.Warn("a follower's disk is full: it takes no part until there is room", "member", nameOf(id))
			t.followers.setPhase(id, term, PhaseFull)
		}
		pause.For(t.life.ctx, redialInterval)
	}
}
