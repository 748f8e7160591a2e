package raftlog

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// machine is the raft.BatchingFSM. The replica reads entries from its own log,
// which also gives it the no-ops that the library keeps back.
type machine struct {
	life       *lifetime
	log        *store.Store
	replica    *fsm.Replica
	termStarts *termStarts
}

func (m *machine) Apply(log *raft.Log) any {
	results, err := m.replica.Commit(log.Index)
	if err != nil {
		return m.life.fail(err)
	}
	m.termStarts.note(m.log, store.Reach{Term: log.Term, Index: log.Index})
	return results
}

func (m *machine) ApplyBatch(logs []*raft.Log) []any {
	responses := make([]any, len(logs))
	for i, log := range logs {
		responses[i] = m.Apply(log)
	}
	return responses
}

func (*machine) Snapshot() (raft.FSMSnapshot, error) {
	return nil, errors.New("the replica writes its own checkpoints")
}

func (m *machine) Restore(source io.ReadCloser) error {
	file, err := io.ReadAll(source)
	if err == nil {
		err = m.replica.Restore(file)
	}
	return m.life.fail(err)
}

// snapshots is the raft.SnapshotStore: a view of the replica. While the library
// starts, it shows the state that is already applied, so that nothing is read
// twice. After that it shows the base checkpoint, from which a follower can go
// on with ordinary replication.
type snapshots struct {
	life     *lifetime
	log      *store.Store
	replica  *fsm.Replica
	starting *atomic.Bool

	// received is the checkpoint being installed. The library's main loop fills
	// it, and then waits while it is restored.
	received *sink
}

const (
	baseSnapshot     = "base"
	receivedSnapshot = "received"
)

func describe(head fsm.Head, size int) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: baseSnapshot, Index: head.Index, Term: head.Term, Size: int64(size),
		Configuration: raft.DecodeConfiguration(head.Configuration), ConfigurationIndex: head.ConfigurationIndex,
	}
}

func (s *snapshots) List() (list []*raft.SnapshotMeta, err error) {
	if !s.starting.Load() {
		if s.log.First() > 1 {
			list = append(list, &raft.SnapshotMeta{ID: baseSnapshot}) // the library takes the rest from Open
		}
		return list, nil
	}
	if head := s.replica.Head(); head.Index > 0 {
		list = append(list, describe(head, 0))
	}
	return list, nil
}

func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id == receivedSnapshot {
		received := s.received
		s.received = nil
		return &received.meta, io.NopCloser(&received.Buffer), nil
	}
	file, head, err := s.replica.BaseHead()
	if err != nil {
		s.life.complain("cannot read the checkpoint that a follower needs", err)
		return nil, nil, err
	}
	return describe(head, len(file)), io.NopCloser(bytes.NewReader(file)), nil
}

func (s *snapshots) Create(_ raft.SnapshotVersion, index, term uint64, _ raft.Configuration, _ uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	s.received = &sink{meta: raft.SnapshotMeta{Index: index, Term: term}}
	return s.received, nil
}

// sink only gathers the file: Restore makes it durable.
type sink struct {
	bytes.Buffer
	meta raft.SnapshotMeta
}

func (*sink) ID() string    { return receivedSnapshot }
func (*sink) Close() error  { return nil }
func (*sink) Cancel() error { return nil }
