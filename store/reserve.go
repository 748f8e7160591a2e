package store

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// ReserveName is the file whose blocks a Reserve holds.
const ReserveName = "reserve"

// releaseStep is given back at a time, so that whatever filled the disk cannot
// take the whole reserve at once.
const releaseStep = 256 << 10

// Reserve is an FS that keeps some disk space to itself, and gives it up to the
// writes that would otherwise fail because something else has filled the disk.
// A refused write has changed nothing, so unlike an fsync it can be repeated.
type Reserve struct {
	FS
	path string
	size int64
	mu   sync.Mutex
}

// NewReserve returns a Reserve of size bytes in dir. It is empty until Fill.
func NewReserve(fsys FS, dir string, size int64) *Reserve {
	return &Reserve{FS: fsys, path: filepath.Join(dir, ReserveName), size: size}
}

// Fill takes the space that the reserve lacks, if the disk has plenty.
func (r *Reserve) Fill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if info, err := os.Stat(r.path); err == nil && info.Size() >= r.size {
		return nil
	}
	if free, err := r.Free(filepath.Dir(r.path)); err != nil || free < 2*r.size {
		return err
	}
	f, err := os.OpenFile(r.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(allocate(f, r.size), f.Close())
}

// retry runs step until it no longer fails for lack of space, or the reserve is spent.
func (r *Reserve) retry(step func() error) error {
	for {
		err := step()
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) || !r.release() {
			return err
		}
	}
}

func (r *Reserve) release() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	info, err := os.Stat(r.path)
	return err == nil && info.Size() > 0 && os.Truncate(r.path, max(info.Size()-releaseStep, 0)) == nil
}

// OpenFile implements FS.
func (r *Reserve) OpenFile(path string, flag int) (f File, err error) {
	if flag == os.O_RDONLY {
		return r.FS.OpenFile(path, flag)
	}
	err = r.retry(func() (err error) {
		f, err = r.FS.OpenFile(path, flag)
		return err
	})
	if err != nil {
		return nil, err
	}
	return reservedFile{f, r}, nil
}

// Rename implements FS.
func (r *Reserve) Rename(from, to string) error {
	return r.retry(func() error { return r.FS.Rename(from, to) })
}

type reservedFile struct {
	File
	reserve *Reserve
}

func (f reservedFile) WriteAt(b []byte, offset int64) (written int, err error) {
	err = f.reserve.retry(func() error {
		n, err := f.File.WriteAt(b[written:], offset+int64(written))
		written += n
		return err
	})
	return written, err
}
