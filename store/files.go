package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// ReadFile returns a whole file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(f, 0, size), data)
	return data, err
}

// WriteFile replaces a file durably: after a crash it is wholly old or wholly new.
func WriteFile(fsys FS, path string, parts ...[]byte) error {
	f, err := fsys.OpenFile(path+tempSuffix, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if err := errors.Join(writeParts(f, parts), f.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(path+tempSuffix, path); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

func writeParts(f File, parts [][]byte) error {
	var offset int64
	for _, part := range parts {
		if _, err := f.WriteAt(part, offset); err != nil {
			return err
		}
		offset += int64(len(part))
	}
	return f.Sync()
}

func writeDurably(f File, data []byte, offset int64) error {
	if _, err := f.WriteAt(data, offset); err != nil {
		return err
	}
	return f.Sync()
}

// asDamage turns the errors of reading a file that should be there, and whole,
// into a DamageError.
func asDamage(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(path, "it is missing")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return damaged(path, "it is cut short")
	}
	return err
}

func (s *Store) readAt(path string, b []byte, offset int64) error {
	f, err := s.fs.OpenFile(path, os.O_RDONLY)
	if err == nil {
		defer f.Close()
		_, err = f.ReadAt(b, offset)
	}
	return asDamage(path, err)
}
