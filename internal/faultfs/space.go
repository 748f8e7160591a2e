package faultfs

import (
	"io/fs"
	"os"
	"syscall"
)

// BlockSize is the unit in which files take space.
const BlockSize = 4096

// space is a disk of limited size that holds one folder.
type space struct {
	dir  string
	size int64 // 0 for no limit
	// used is measured now and then, since files also change behind the FS.
	used int64
}

// Limit makes dir the only folder on a disk of size bytes, or lifts the limit if size is 0. Writes that need
// a new block, and creations, fail with ENOSPC once the folder's files fill it.
func (f *FS) Limit(dir string, size int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.space = space{dir: dir, size: size, used: Usage(dir)}
}

// Usage returns the space that the files in dir take.
func Usage(dir string) (used int64) {
	entries, _ := os.ReadDir(dir) // a folder that is not there takes none
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			used += wholeBlocks(info.Size())
		}
	}
	return used
}

func wholeBlocks(size int64) int64 { return (size + BlockSize - 1) / BlockSize * BlockSize }

func (s *space) free() int64 {
	s.used = Usage(s.dir)
	return max(s.size-s.used, 0)
}

// take finds room for a file to grow from one size to another.
func (s *space) take(path string, from, to int64) error {
	need := wholeBlocks(to) - wholeBlocks(from)
	if s.size == 0 || need <= 0 {
		return nil
	}
	if s.used+need > s.size && s.free() < need {
		return &fs.PathError{Op: "faultfs", Path: path, Err: syscall.ENOSPC}
	}
	s.used += need
	return nil
}
