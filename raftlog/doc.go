// Package raftlog is consensus for one group: the adapters between hashicorp/raft and
// a replica, group commit, elections and membership. docs/architecture.md lists the
// library's traps and the way round each.
//
// A Group is this node's part in the group, and its View says who leads. A Leadership
// takes commands while this node leads. A Member lets other services, such as the relay
// and repair, reach the other members. Connections come from package peer, and the
// figures about the disk from package disk.
//
// A Group is made of parts, each a type that names what it uses (wiring.go).
//
// A command goes from Leadership.Submit (leadership.go) into a batch (batch.go), which
// waits for its turn (depth.go), to the log (logstore.go), to the followers (pipeline.go,
// inbound.go, replies.go) and into the state (machine.go).
// A failover starts in watch.go, and goes on in election.go and view.go.
//
// Invariants:
//   - A proposal succeeds only once its entry is fsynced on a majority that
//     includes this node. It fails as ErrNotProposed only if it never entered the log.
//   - The leader's fsync of a command entry overlaps its replication. So its own
//     Commit, the commit index that it sends, and any later answer to another
//     leader all wait for that fsync. No other kind of entry overlaps.
//   - A follower's fsync of command entries overlaps its next writes. So no answer to an
//     append, no vote or request for one, and no report of the log's end leaves before an
//     fsync that covers the log as it then was. Commit waits too. Heartbeats do not, and
//     vouch for no entry.
//   - A pipeline ends on any error or refusal, and no wait of its sender outlasts it.
//   - A connection is accepted only by the exact member, of the same group, that
//     it was meant for. A wiped node is a new member, and so is one that a peer
//     has seen further ahead.
//   - No entry that a node knows to be committed gives way to a leader's.
//   - A Leadership is published only after it has applied all earlier entries.
//   - No command enters the log before every member has said that it knows its level.
//   - A ping waits neither for a disk nor for a reader of the state.
//   - A storage fault stops the node. Nothing is retried on a disk that failed.
package raftlog
