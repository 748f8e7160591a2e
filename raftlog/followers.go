package raftlog

import (
	"errors"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/disk"
)

// follower is what the leader has seen of a member in one term.
type follower struct {
	phase Phase
	match uint64
	// onTheWay is the last entry that had been sent to it when it last answered.
	onTheWay uint64
	// successor is another node of the same name that answers at its address.
	successor welcome

	watches     int
	brokerAddr  string
	grpcAddr    string
	dir, diskID string
	// level is the highest that it knows, or zero until it has watched.
	level int
	// disk is valid once the member has reported.
	disk     disk.State
	reported bool
	// waitsForRoom says that one of its writes has found the disk full.
	waitsForRoom bool
	draining     bool
}

// full reports whether the follower takes no entries for want of room.
func (f follower) full() bool {
	return f.phase == PhaseFull || f.waitsForRoom && f.watches > 0
}

func (f follower) takesEntries() bool { return f.phase != PhaseUnreachable && !f.full() }

// caughtUp reports whether the follower answers, and lacks little of a log that ends at last,
// besides what is on its way. That is a round trip's worth of entries, however quick the follower.
func (f follower) caughtUp(last uint64) bool {
	return f.takesEntries() && f.match > 0 && max(f.match, f.onTheWay)+closeEnough >= last
}

// fit reports whether the follower can be counted on.
func (f follower) fit(last uint64) bool { return f.watches > 0 && !f.draining && f.caughtUp(last) }

// followers is the leader's table of them, which starts empty in each term.
type followers struct {
	mu    sync.Mutex
	term  uint64
	table map[raft.ServerID]follower
	wake  chan struct{} // closed by a change, if anyone has asked for it
}

func (fs *followers) change(id raft.ServerID, term uint64, change func(*follower)) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if term > fs.term {
		fs.term, fs.table = term, map[raft.ServerID]follower{}
	}
	if term != fs.term {
		return
	}
	f := fs.table[id]
	before := f
	change(&f)
	if f == before {
		return
	}
	fs.table[id] = f
	if fs.wake != nil {
		close(fs.wake)
		fs.wake = nil
	}
}

func (fs *followers) get(id raft.ServerID, term uint64) follower {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if term != fs.term {
		return follower{}
	}
	return fs.table[id]
}

func (fs *followers) changed() <-chan struct{} {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.wake == nil {
		fs.wake = make(chan struct{})
	}
	return fs.wake
}

func (fs *followers) setPhase(id raft.ServerID, term uint64, phase Phase) {
	fs.change(id, term, func(f *follower) { f.phase = phase })
}

func (fs *followers) appended(id raft.ServerID, x *exchange) {
	req, resp := x.req, x.resp
	fs.change(id, req.Term, func(f *follower) {
		f.successor = welcome{}
		if !resp.Success {
			f.phase, f.onTheWay = PhaseCompare, 0
			return
		}
		f.match, f.onTheWay = lastIndex(req), x.followedBy
		switch {
		case f.phase == PhaseCompare && resp.LastLog > req.PrevLogEntry:
			f.phase = PhaseTruncate
		case len(req.Entries) == 0 && x.commit >= f.match:
			f.phase = PhaseCommit
		default:
			f.phase = PhaseAppend
		}
	})
}

// unreachable notes a failed request, and reports whether that is news.
func (fs *followers) unreachable(id raft.ServerID, term uint64, err error) (news bool) {
	fs.change(id, term, func(f *follower) {
		news, f.phase, f.successor = f.phase != PhaseUnreachable, PhaseUnreachable, welcome{}
		if refused, ok := errors.AsType[*refusedError](err); ok && refused.Refusal == notExpected && nameOf(refused.ID) == nameOf(id) {
			f.successor = refused.welcome
		}
	})
	return news
}
