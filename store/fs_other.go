//go:build !linux

package store

import (
	"os"

	"golang.org/x/sys/unix"
)

func fragmentSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

func allocate(f *os.File, size int64) error {
	_, err := f.WriteAt(make([]byte, size), 0)
	return err
}

func uncached(f osFile) File { return f }
