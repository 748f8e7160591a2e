package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/store"
)

// replayBytes is how much of the log Commit holds in memory at a time.
const replayBytes = 1 << 20

// Options says where a replica lives.
type Options struct {
	FS store.FS
	// Dir must exist.
	Dir string
	// Alone says that no peer could repair the log. An entry in which only message
	// bodies are damaged is then applied, and those messages are never served.
	Alone bool
	// Cut drops the log from its first damage on. See store.Leniency.
	Cut bool
	// Keep and BeforeCut are as in store.Leniency.
	Keep      bool
	BeforeCut func(store.Cut) error
	// Level is the highest level of commands that the replica accepts. Zero means the constant Level.
	Level int
}

// Replica is one node's log and the state built from it.
type Replica struct {
	log        *store.Store
	background *background

	// commitMu serialises Commit and Restore, which may wait for the disk.
	commitMu sync.Mutex
	applied  store.Entry // the last entry applied

	// dropMu serialises the changes of the log's base, and pruning.
	dropMu sync.Mutex

	accounts atomic.Pointer[acl.Table] // the state's, for readers without the lock
	// indexMemory is that of the open index, and tablesSize the JSON part of the newest checkpoint.
	indexMemory, tablesSize atomic.Int64
	// pendingCommands counts those of the open segment.
	pendingCommands atomic.Int64
	// index and level are the state's, for the pings and the write path, which no reader may hold up.
	index      atomic.Uint64
	level      atomic.Int64
	knownLevel int
	// wake is closed when the routes, the topics or the membership change.
	wake atomic.Pointer[chan struct{}]

	mu      sync.RWMutex
	state   *replicaState
	open    *store.OpenIndex
	sealing []*store.OpenIndex // full segments whose index is not on disk yet
}

// Open loads the newest checkpoint and replays the log as far as it is known to
// be committed. The rest is applied once a leader confirms it.
func Open(opts Options) (*Replica, error) {
	leniency := store.Leniency{Cut: opts.Cut, Keep: opts.Keep, BeforeCut: opts.BeforeCut}
	if opts.Alone {
		leniency.Tolerate = onlyBodiesDamaged
	}
	log, checkpoint, err := store.OpenWith(opts.FS, opts.Dir, leniency)
	if err != nil {
		return nil, err
	}
	r := &Replica{log: log, background: startBackground(), knownLevel: cmp.Or(opts.Level, Level)}
	r.wake.Store(new(make(chan struct{})))
	state, last := newState(), store.Entry{}
	if checkpoint != nil {
		state, err = decodeState(checkpoint.State)
		last = checkpoint.Last
		r.noteCheckpoint(checkpoint)
	}
	if err == nil {
		err = CheckLevel(state.Level, r.knownLevel)
	}
	if err == nil {
		r.adopt(state, last)
		r.deleteUnlisted()
		_, err = r.Commit(log.Committed())
	}
	if err != nil {
		return nil, errors.Join(err, r.background.stop(), log.Close())
	}
	return r, nil
}

// adopt starts afresh from a state, which is empty or a checkpoint's.
func (r *Replica) adopt(state *replicaState, last store.Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state, r.applied, r.sealing = state, last, nil
	r.pendingCommands.Store(0)
	r.open = store.NewOpenIndex(state.Open.stored())
	r.publish()
	r.notify()
}

// Close finishes the background writes and records how far the log is committed.
func (r *Replica) Close() error {
	err := r.background.stop()
	if err == nil && r.log.Err() == nil {
		err = errors.Join(r.log.Trim(), r.Mark())
	}
	return errors.Join(err, r.log.Close())
}

// Log returns the log, to read and to sync. Only the replica may change it.
func (r *Replica) Log() *store.Store { return r.log }

// Err returns the fault, if any, after which the node must stop.
func (r *Replica) Err() error {
	if err := r.log.Err(); err != nil {
		return err
	}
	return r.background.err()
}

// Mark records the replica's progress on disk. Call it now and then.
func (r *Replica) Mark() error { return r.log.Mark(r.Applied()) }

// view runs a short query with the state, which stands still meanwhile. read must
// not call the replica, and must keep no pointer into the state.
func (r *Replica) view(read func(*replicaState)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	read(r.state)
}

// HoldCommit runs a function while a reader holds the state's lock. It is for tests
// of what must go on while Commit waits.
func (r *Replica) HoldCommit(meanwhile func()) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	meanwhile()
}

// Applied returns the index of the last entry applied. It takes no lock.
func (r *Replica) Applied() uint64 { return r.index.Load() }

// Changed returns a channel that is closed by the next change of the topics,
// the routes or Raft's membership.
func (r *Replica) Changed() <-chan struct{} { return *r.wake.Load() }

// publish copies what is read without the lock. The caller holds it.
func (r *Replica) publish() {
	r.level.Store(int64(r.state.Level))
	r.index.Store(r.state.Index)
}

func (r *Replica) notify() {
	r.accounts.Store(r.state.Accounts)
	close(*r.wake.Swap(new(make(chan struct{}))))
}

// Offer is a leader's request to append Count entries after the entry Previous,
// and to commit up to Commit.
type Offer struct {
	Previous uint64
	Count    uint64
	Commit   uint64
}

// Compare returns the part of an offer that the replica can verify.
func (r *Replica) Compare(offer Offer) Offer {
	// Entries past the offer may be a deposed leader's, whatever the commit index says.
	offer.Commit = min(offer.Commit, offer.Previous+offer.Count)
	// Entries that retention took were committed, so every leader agrees on them.
	if oldest := r.log.First() - 1; offer.Previous < oldest {
		if offer.Previous+offer.Count < oldest {
			return Offer{}
		}
		offer.Count -= oldest - offer.Previous
		offer.Previous = oldest
	}
	return offer
}

// Covers reports whether the replica already has all that a checkpoint ending
// with this entry would give it. Installing that would discard newer entries.
func (r *Replica) Covers(index, term uint64) (bool, error) {
	if index <= r.Applied() {
		return true, nil
	}
	e, err := r.log.Entry(index)
	if errors.Is(err, store.ErrNotFound) {
		return index <= r.Applied(), nil
	}
	return e.Term == term, err
}

// Truncate durably removes the entries from index on.
func (r *Replica) Truncate(index uint64) error {
	if applied := r.Applied(); index <= applied {
		return fmt.Errorf("asked to truncate the log from entry %d, but it is committed up to %d", index, applied)
	}
	return r.log.Truncate(index)
}

// Append adds entries to the log. They are durable after Log().Sync.
func (r *Replica) Append(entries []store.Entry) error {
	for i := range entries {
		entries[i].StartsSegment = startsSegment(&entries[i])
	}
	return r.log.Append(entries)
}

// Commit applies every entry up to index that is not applied yet, and returns
// the results of the last one's commands.
func (r *Replica) Commit(index uint64) (results []Result, err error) {
	r.commitMu.Lock()
	defer r.commitMu.Unlock()
	if err := cmp.Or(r.Err(), CheckLevel(r.Level(), r.knownLevel)); err != nil {
		return nil, err
	}
	// Raft counts the leader's copy as soon as it is written.
	if err := r.log.Sync(index); err != nil {
		return nil, err
	}
	for r.applied.Index < index {
		budget := replayBytes
		if r.applied.Index+1 == index {
			budget = 0
		}
		entries, err := r.log.Entries(r.applied.Index+1, budget)
		if err != nil {
			return nil, fmt.Errorf("reading entry %d to commit it: %w", r.applied.Index+1, err)
		}
		for _, e := range entries[:min(uint64(len(entries)), index-r.applied.Index)] {
			if results, err = r.commitEntry(&e, results[:0]); err != nil {
				return nil, fmt.Errorf("committing entry %d: %w", e.Index, err)
			}
		}
	}
	return results, nil
}

func (r *Replica) commitEntry(e *store.Entry, results []Result) ([]Result, error) {
	if startsSegment(e) && e.Index > r.open.Segment.First {
		r.seal()
	}
	r.mu.Lock()
	a := applier{replicaState: r.state, index: r.open, results: results}
	err := a.apply(e)
	r.publish()
	if a.Routes.Changed == e.Index || a.ConfigurationIndex == e.Index {
		r.notify()
	}
	r.mu.Unlock()
	r.applied = *e
	err = cmp.Or(CheckLevel(r.Level(), r.knownLevel), err)
	r.indexMemory.Store(r.open.Memory())
	r.pendingCommands.Add(a.pendingCommands)
	if a.freedFiles {
		r.deleteUnlisted()
	}
	return a.results, err
}

// Restore replaces the log and the state with another replica's checkpoint file.
func (r *Replica) Restore(file []byte) error {
	r.commitMu.Lock()
	defer r.commitMu.Unlock()
	checkpoint, err := store.DecodeCheckpoint(file)
	if err != nil {
		return err
	}
	state, err := decodeState(checkpoint.State)
	if err != nil {
		return err
	}
	if err := CheckLevel(state.Level, r.knownLevel); err != nil {
		return err
	}
	if state.Index <= r.applied.Index {
		return fmt.Errorf("asked to go back to entry %d from entry %d", state.Index, r.applied.Index)
	}
	if err := r.background.wait(); err != nil {
		return err
	}
	r.dropMu.Lock()
	defer r.dropMu.Unlock()
	if err := r.log.Reset(checkpoint); err != nil {
		return err
	}
	r.adopt(state, checkpoint.Last)
	r.noteCheckpoint(checkpoint)
	return nil
}
