// Package fsm is a replica's state machine: the only code that changes what a
// node stores. It has four operations.
//
//   - Compare looks at a leader's request before Raft does, so that nothing
//     commits beyond what the request can verify. It never fails.
//   - Truncate removes a suffix of the log, durably, and never a committed entry.
//   - Append adds entries, contiguous and checksummed.
//   - Commit applies entries in order and once, and only when they are durable
//     here. It reads the state and the entry: no clock, flag, file or map order.
//     So the same log gives the same state, indexes and checkpoints everywhere.
//
// An entry carries many commands. A command that no longer fits the state, such
// as a send to a deleted topic, changes nothing and says so in its Result.
//
// The state is private, and has types of its own (stored.go). Other packages read it
// through the queries in query_*.go, which return copies. A short query holds a read
// lock. One whose work grows with the state walks a snapshot and holds no lock, and
// so does the encoding of a checkpoint: see snapshot.go. Readers see only committed
// data, and every record is checked as it is read.
//
// Each segment ends with a checkpoint. The leader has most of them deleted again, by a
// command, so all replicas keep the same few: see prune.go.
package fsm
