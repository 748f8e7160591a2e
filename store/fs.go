package store

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// FS is all that the store asks of a file system. It assumes no more than
// POSIX does: after a power loss, a write that was not followed by the file's
// Sync may be missing or torn, and a creation, rename or removal that was not
// followed by SyncDir may be undone.
type FS interface {
	// OpenFile takes the flags of os.OpenFile, and Uncached.
	OpenFile(path string, flag int) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	// ReadDir returns the names in dir, sorted.
	ReadDir(dir string) ([]string, error)
	SyncDir(dir string) error
	// Free returns the bytes that can still be written under dir.
	Free(dir string) (int64, error)
}

// Uncached is a flag of OpenFile, for a handle through which one goroutine
// extends a file past the page cache. A write may put zeros after its last byte.
const Uncached = 1 << 30

// File is an open file. Its methods may be called concurrently.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Sync makes every write that returned before it durable.
	Sync() error
}

// OS is the real file system.
type OS struct{}

// OpenFile implements FS. New files are private to the user.
func (OS) OpenFile(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag&^Uncached, 0o600)
	if err != nil {
		return nil, err
	}
	if flag&Uncached != 0 {
		return uncached(osFile{f}), nil
	}
	return osFile{f}, nil
}

// Rename implements FS.
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove implements FS.
func (OS) Remove(path string) error { return os.Remove(path) }

// ReadDir implements FS.
func (OS) ReadDir(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// SyncDir implements FS.
func (OS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// Free implements FS.
func (OS) Free(dir string) (int64, error) {
	_, free, err := DiskSize(dir)
	return free, err
}

// DiskID names the host and the file system under dir, or is empty if it cannot tell.
func DiskID(dir string) string {
	var stat unix.Stat_t
	host, err := os.Hostname()
	if err != nil || unix.Stat(dir, &stat) != nil {
		return ""
	}
	return fmt.Sprint(host, "/", stat.Dev)
}

// DiskSize returns the bytes of the file system under dir, and how many of them can still be written.
func DiskSize(dir string) (total, free int64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(dir, &stat)
	unit := fragmentSize(&stat)
	return int64(stat.Blocks) * unit, int64(stat.Bavail) * unit, err
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
