// Package store keeps one replica's bytes: the Raft log in segments, and for
// each sealed segment an index and a checkpoint. docs/storage.md has the layout.
//
// Invariants:
//   - Entries are contiguous, and each one's checksum chains from the one before.
//   - A position is a byte offset in the concatenation of all segments ever
//     written. Segments are the same on all replicas, so positions are too.
//   - Append only writes. An entry is durable once Sync has covered it, and a
//     Sync covers every earlier entry, in whichever segment.
//   - The marker never claims more than is durable. Bad bytes above its synced
//     index are a torn write and are cut off; below it they are damage.
//   - Zeros may follow the last entry of the last segment. Every other segment
//     ends with its last entry.
//   - A checkpoint is written after its segment's index, and after the marker
//     says that the segment is committed. Segments go only after the marker
//     names a later base, and a checkpoint is pruned only after the marker says
//     that the entry which pruned it is committed.
//   - After a failed write or sync nothing more is written: what reached the
//     disk is unknown, and a second fsync may report success for lost pages.
//
// Append, Truncate, Trim and Reset come from one goroutine, and Seal from one
// other. DropBefore, Prune and Reset never run at the same time.
// Reads and Sync may come from any.
package store
