package raftlog

import (
	"errors"
	"fmt"
	"slices"
	"time"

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
type logStore struct{ *Group }

func (s logStore) FirstIndex() (uint64, error) {
	return min(s.log.First(), s.log.Last().Index), nil
}

func (s logStore) LastIndex() (uint64, error) { return s.log.Last().Index, nil }

func (s logStore) GetLog(index uint64, out *raft.Log) error {
	e, err := s.log.Entry(index)
	switch {
	case err == nil:
		*out = toLog(&e)
		return nil
	case errors.Is(err, store.ErrNotFound):
		return raft.ErrLogNotFound // the library compares it with ==
	case index > s.replica.Applied():
		s.abort(fmt.Errorf("reading entry %d: %w", index, err))
	}
	s.complain("cannot read an entry that a follower needs", err)
	return err
}

func (s logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s logStore) StoreLogs(logs []*raft.Log) error {
	entries := make([]store.Entry, len(logs))
	// An unsynced no-op or configuration would let the library commit older entries.
	overlap := s.raft.Load().State() == raft.Leader
	for i, log := range logs {
		kind := slices.Index(logTypes, log.Type)
		if kind < 0 {
			return s.fail(fmt.Errorf("entry %d has the unknown type %v", log.Index, log.Type))
		}
		entries[i] = store.Entry{Index: log.Index, Term: log.Term, Kind: uint8(kind), Data: log.Data}
		if len(log.Extensions) == 4 {
			entries[i].Expected = be.Uint32(log.Extensions)
		}
		overlap = overlap && log.Type == raft.LogCommand
	}
	if err := s.replica.Append(entries); err != nil {
		return s.fail(fmt.Errorf("appending to the log: %w", err))
	}
	if overlap {
		signal(s.unsynced)
		return nil
	}
	return s.syncLog()
}

// DeleteRange only ever gets a suffix, since the library's compaction is off.
func (s logStore) DeleteRange(from, to uint64) error {
	if last := s.log.Last().Index; to < last {
		return s.fail(fmt.Errorf("asked to delete entries %d to %d from a log that ends at %d", from, to, last))
	}
	s.logger.Info("dropping entries that were never committed", "from", from, "to", to)
	return s.fail(s.replica.Truncate(from))
}

func (g *Group) syncLog() error {
	last := g.log.Last().Index
	if g.log.Synced() >= last {
		return nil
	}
	start := time.Now()
	if err := g.log.Sync(last); err != nil {
		return g.fail(fmt.Errorf("syncing the log: %w", err))
	}
	g.stats.fsync.Observe(time.Since(start).Seconds())
	return nil
}

// syncLoop runs the leader's fsyncs beside replication.
func (g *Group) syncLoop() {
	for {
		select {
		case <-g.unsynced:
			if g.syncLog() != nil {
				return
			}
		case <-g.ctx.Done():
			return
		}
	}
}
