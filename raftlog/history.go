package raftlog

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// Raft never asks a member to drop a committed entry. A leader that does has been
// elected by members that forgot, and this node may have the only copy left.

// history compares what a leader sends with the entries that are committed here.
type history struct {
	replica *fsm.Replica
	log     *store.Store
	raft    *raft.Raft
	dir     string
}

func (s *rpcServer) history() history { return history{s.replica, s.log, s.raft.Load(), s.dir} }

// lostByTheGroup is the fault with which such a node stops.
func (h history) lostByTheGroup(cause error) error {
	return fmt.Errorf("%w. The group has lost committed entries, as when a member is restored from a snapshot, and %s keeps them. "+
		"To go on from this copy, stop all nodes, run keelmq recover on it, and start the others with empty folders. "+
		"To go on from the group's, save the messages with keelmq dump --bodies, and start this node with an empty folder", cause, h.dir)
}

// knownCommitted returns how far this node knows its own log to be committed.
func (h history) knownCommitted() uint64 {
	return min(max(h.replica.Applied(), h.raft.CommitIndex()), h.log.Last().Index)
}

// checkAppend returns a fault if a leader's log differs from its own where it must not.
func (h history) checkAppend(req *raft.AppendEntriesRequest) error {
	committed, count := h.knownCommitted(), uint64(len(req.Entries))
	if req.Term < h.raft.CurrentTerm() {
		return nil // the library refuses it
	}
	if index := min(req.PrevLogEntry+count, committed); index >= req.PrevLogEntry {
		term := req.PrevLogTerm
		if index > req.PrevLogEntry {
			term = req.Entries[index-req.PrevLogEntry-1].Term
		}
		if err := h.checkCommitted(index, term); err != nil {
			return err
		}
	}
	// The library compares only terms, and a member that forgot can lead a term twice.
	if index := min(req.PrevLogEntry+count, h.log.Last().Index); index > req.PrevLogEntry {
		theirs := req.Entries[index-req.PrevLogEntry-1]
		if own, err := h.log.Entry(index); err == nil && own.Term == theirs.Term && own.Sum() != be.Uint32(theirs.Extensions) {
			return h.lostByTheGroup(fmt.Errorf("the leader has another entry %d of term %d", index, own.Term))
		}
	}
	return nil
}

// checkSnapshot returns a fault if a leader's checkpoint cannot follow from what it has committed.
func (h history) checkSnapshot(m *snapshotMessage) error {
	committed := h.knownCommitted()
	if m.Request.Term < h.raft.CurrentTerm() {
		return nil // the library refuses it
	}
	own, err := h.log.Entry(committed)
	known := err == nil
	for _, theirs := range append(m.TermStarts, store.Reach{Term: m.Request.LastLogTerm, Index: m.Request.LastLogIndex}) {
		if theirs.Index <= committed {
			if err := h.checkCommitted(theirs.Index, theirs.Term); err != nil {
				return err
			}
		} else if known && theirs.Term < own.Term {
			return h.lostByTheGroup(fmt.Errorf("the leader lacks entry %d of term %d, which is committed here", committed, own.Term))
		}
	}
	return nil
}

// checkCommitted compares the term of a committed entry with the leader's.
func (h history) checkCommitted(index, term uint64) error {
	own, differs := h.log.Last(), false
	if own.Index == index {
		differs = own.Term != term
	} else if e, err := h.log.Entry(index); err == nil {
		differs = e.Term != term
	} else if errors.Is(err, store.ErrNotFound) && index > 0 {
		// Retention has taken it, but terms never fall.
		oldest, err := h.log.Entry(h.log.First() - 1)
		differs = err == nil && oldest.Term < term
	}
	if differs {
		return h.lostByTheGroup(fmt.Errorf("entry %d is committed here, and the leader has another, of term %d", index, term))
	}
	return nil
}
