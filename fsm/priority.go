package fsm

import (
	"strings"

	"github.com/keelmq/keelmq/message"
)

// Priority says which commands a filling disk goes on taking: the lowest stop first.
type Priority uint8

const (
	// NewMessages are producers' sends.
	NewMessages Priority = iota
	// Retries are the copies that consumers cause: retries and dead letters.
	Retries
	// Releases enqueue pending records, for which room was set aside.
	Releases
	// Progress is what consumers need to drain a backlog, and all that is not listed here.
	Progress
	// Freeing makes room, or removes something that an earlier command added.
	Freeing
	// Priorities is their number.
	Priorities
)

// Priority returns the lowest priority among the commands.
func (c Commands) Priority() Priority {
	lowest := Freeing
	for f, rest, ok := nextFrame(c); ok; f, rest, ok = nextFrame(rest) {
		lowest = min(lowest, f.priority())
	}
	return lowest
}

func (f frame) priority() Priority {
	switch f.kind() {
	case kindRelease:
		return Releases
	case kindKeep: // it may be left out, so it must not take the room that retention needs
		return Progress
	case kindCarry, kindCancel, kindRetain, kindExpireOffsets, kindPruneCheckpoints, kindLimitPending, kindSweepPending, kindElapse,
		kindDeleteTopic, kindDeleteGroup, kindLeave, kindUnregisterBroker, kindSetNodes, kindSetFilterServer:
		return Freeing
	}
	if !f.kind().hasRecord() {
		return Progress
	}
	var record message.Record
	_, _ = record.Decode(f.payload()) // this node has just encoded it
	if strings.HasPrefix(record.Topic, message.RetryTopicPrefix) || strings.HasPrefix(record.Topic, message.DeadLetterPrefix) {
		return Retries
	}
	return NewMessages
}

// Measure returns the number of commands, and the disk space that they will take:
// their own bytes, and the room to set aside for the records that they leave pending.
func (c Commands) Measure() (count int, space int64) {
	for f, rest, ok := nextFrame(c); ok; f, rest, ok = nextFrame(rest) {
		count++
		space += int64(len(f))
		if k := f.kind(); k == kindTimer || k == kindHalf {
			space += roomToRelease(int64(len(f)))
		}
	}
	return count, space
}

// roomToRelease is what enqueueing pending records of this size will write: their
// copies, and half as much again for the indexes and checkpoints that come with those.
func roomToRelease(pending int64) int64 { return pending + pending/2 }

// Liabilities is the disk space that the committed log is yet to need.
type Liabilities struct {
	// Pending is the size of the pending records, and Releases the room to enqueue them all.
	Pending, Releases int64
	// Carry is the most that retention must copy forward before it can drop one span.
	Carry int64
	// Index and Checkpoint estimate the files that sealing the open segment will write.
	Index, Checkpoint int64
}

// Liabilities looks at no record, queue or offset.
func (r *Replica) Liabilities() Liabilities {
	r.mu.RLock()
	defer r.mu.RUnlock()
	pending := &r.state.Pending
	size := pending.Bytes()
	carry := r.state.largestCarry()
	return Liabilities{
		Carry:   carry + carry/4,
		Pending: size, Releases: roomToRelease(size),
		Index:      r.open.FileSize(r.state.Queues, int(r.state.Index+1-r.open.Segment.First)),
		Checkpoint: r.tablesSize.Load() + int64(pending.encodedSize()) + usualInFlightRow*r.state.Pop.InFlight,
	}
}

// maxPendingCommands bounds a restart, which replays the open segment: a command
// for a pending record takes many times as long as a message does.
const maxPendingCommands = 500_000

// SegmentIsFull reports whether the open segment must end, whatever its size: its index takes
// more than this much memory, or it would be slow to replay. It takes no lock.
func (r *Replica) SegmentIsFull(indexMemory int64) bool {
	return r.indexMemory.Load() > indexMemory || r.pendingCommands.Load() >= maxPendingCommands
}
