// Package datacmd is the work behind the commands for data folders and backups:
// verify, dump, backup, restore and recover.
//
// Invariants:
//   - A folder is locked before it is read, and one that is refused is untouched.
//   - A backup is a replica that pulls committed entries, so its files are the
//     cluster's, byte for byte, and each entry's checksum vouches for all before it.
//   - The log that a backup's manifest names is at all times a state that the
//     cluster was once in. It is replaced only by one that is complete and durable.
//   - A restored or recovered folder is a new member of a new group.
package datacmd

// Progress is told how many bytes are done, of a total that may change.
type Progress func(done, total int64)
