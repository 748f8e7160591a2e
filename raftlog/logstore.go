package raftlog

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// logTypes is indexed by the replica's entry kinds.
var logTypes = []raft.LogType{
	fsm.EntryCommands:      raft.LogCommand,
	fsm.EntryNoop:          raft.LogNoop,
	fsm.EntryConfiguration: raft.LogConfiguration,
}

// toLog puts the entry's checksum into Extensions, so that a follower can check
// both what it received and that its whole log equals the leader's.
func toLog(e *store.Entry) raft.Log {
	return raft.Log{Index: e.Index, Term: e.Term, Type: logTypes[e.Kind], Data: e.Data, Extensions: be.AppendUint32(nil, e.Sum())}
}

// logStore is the raft.LogStore. It is not monotonic on purpose: the library
// would then delete the whole log after installing a snapshot.
type logStore struct {
	life    *lifetime
	logger  hclog.Logger
	log     *store.Store
	raft    *atomic.Pointer[raft.Raft]
	replica *fsm.Replica
	syncer  *syncer
}

func (s *logStore) FirstIndex() (uint64, error) {
	return min(s.log.First(), s.log.Last().Index), nil
}

func (s *logStore) LastIndex() (uint64, error) { return s.log.Last().Index, nil }

func (s *logStore) GetLog(index uint64, out *raft.Log) error {
	e, err := s.log.Entry(index)
	switch {
	case err == nil:
		*out = toLog(&e)
		return nil
	case errors.Is(err, store.ErrNotFound):
		return raft.ErrLogNotFound // the library compares it with ==
	case index > s.replica.Applied():
		s.life.abort(fmt.Errorf("reading entry %d: %w", index, err))
	}
	s.life.complain("cannot read an entry that a follower needs", err)
	return err
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	entries := make([]store.Entry, len(logs))
	// An unsynced no-op or configuration would let the library commit older entries, or change the majority.
	overlap := true
	for i, log := range logs {
		kind := slices.Index(logTypes, log.Type)
		if kind < 0 {
			return s.life.fail(fmt.Errorf("entry %d has the unknown type %v", log.Index, log.Type))
		}
		entries[i] = store.Entry{Index: log.Index, Term: log.Term, Kind: uint8(kind), Data: log.Data}
		if len(log.Extensions) == 4 {
			entries[i].Expected = be.Uint32(log.Extensions)
		}
		overlap = overlap && log.Type == raft.LogCommand
	}
	if err := s.replica.Append(entries); err != nil {
		return s.life.fail(fmt.Errorf("appending to the log: %w", err))
	}
	if !overlap {
		return s.syncer.sync()
	}
	if s.raft.Load().State() == raft.Leader { // a follower syncs before it answers
		signal(s.syncer.unsynced)
	}
	return nil
}

// DeleteRange only ever gets a suffix, since the library's compaction is off.
func (s *logStore) DeleteRange(from, to uint64) error {
	if last := s.log.Last().Index; to < last {
		return s.life.fail(fmt.Errorf("asked to delete entries %d to %d from a log that ends at %d", from, to, last))
	}
	s.logger.Info("dropping entries that were never committed", "from", from, "to", to)
	return s.life.fail(s.replica.Truncate(from))
}
