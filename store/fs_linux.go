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

// maxParts is how many slices the kernel takes in one call.
const maxParts = 1024

func (f osFile) gather(parts [][]byte, offset int64) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var taken int
	if err := raw.Control(func(fd uintptr) { taken, _ = unix.Pwritev(int(fd), parts[:min(len(parts), maxParts)], offset) }); err != nil {
		return err
	}
	// What the kernel has not taken is written plainly, which also names the fault if there is one.
	for _, part := range parts {
		written := min(max(taken, 0), len(part))
		if _, err := f.WriteAt(part[written:], offset+int64(written)); err != nil {
			return err
		}
		taken, offset = taken-written, offset+int64(len(part))
	}
	return nil
}

// fragmentSize is the unit of the block counts. Bsize is only the best size for a
// write, and hundreds of times larger on some network and virtual file systems.
func fragmentSize(stat *unix.Statfs_t) int64 {
	return int64(stat.Frsize) //nolint:unconvert // it is narrower on some architectures
}

func allocate(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }
