package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// Sync skips the timestamps, which would cost a journal commit on every call.
func (f osFile) Sync() error {
	if err := unix.Fdatasync(int(f.Fd())); err != nil {
		return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
	}
	return nil
}

// fragmentSize is the unit of the block counts. Bsize is only the best size for a
// write, and hundreds of times larger on some network and virtual file systems.
func fragmentSize(stat *unix.Statfs_t) int64 {
	return int64(stat.Frsize) //nolint:unconvert // it is narrower on some architectures
}

func allocate(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }
