// Package raftlog is all that touches hashicorp/raft: the adapters over a
// replica, the peer protocol, group commit, failure detection and membership.
// docs/architecture.md lists the library's traps and the way round each.
//
// Invariants:
//   - A proposal succeeds only once its entry is fsynced on a majority that
//     includes this node. It fails as ErrNotProposed only if it never entered the log.
//   - The leader's fsync of a command entry overlaps its replication. So its own
//     Commit, the commit index that it sends, and any later answer to another
//     leader all wait for that fsync. No other kind of entry overlaps.
//   - A connection is accepted only by the exact member, of the same group, that
//     it was meant for. A wiped node is a new member, and so is one that a peer
//     has seen further ahead.
//   - No entry that a node knows to be committed gives way to a leader's.
//   - A Leadership is published only after it has applied all earlier entries.
//   - A storage fault stops the node. Nothing is retried on a disk that failed.
package raftlog
