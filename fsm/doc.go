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
// Readers see only committed data, and every record is checked as it is read.
package fsm
