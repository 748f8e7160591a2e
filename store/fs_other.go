//go:build !linux

package store

import "os"

func allocate(f *os.File, size int64) error {
	_, err := f.WriteAt(make([]byte, size), 0)
	return err
}

func uncached(f osFile) File { return f }
