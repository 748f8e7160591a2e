package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// ReserveName is the file whose blocks a Reserve holds.
const ReserveName = "reserve"

const (
	// releaseStep is given back at a time, so that whatever filled the disk cannot
	// take the whole reserve at once.
	releaseStep = 256 << 10
	// roomPoll is how often a write that found no room is tried again.
	roomPoll = 100 * time.Millisecond
)

// ErrCalledOff is the error of a write that still waited for room when the node stopped. The next start makes up for it.
var ErrCalledOff = errors.New("stopped waiting for room")

// Reserve is an FS on which no write fails for lack of space. It keeps some disk
// space to itself, and gives that up when something else has filled the disk. Once
// it is spent, the write waits for room. A refused write has changed nothing, so
// unlike an fsync it can be repeated.
type Reserve struct {
	FS
	path    string
	size    int64
	stop    <-chan struct{}
	waiting atomic.Int32
	mu      sync.Mutex
}

// NewReserve returns a Reserve of size bytes in dir. It is empty until Fill. Closing
// stop makes the writes that wait fail.
func NewReserve(fsys FS, dir string, size int64, stop <-chan struct{}) *Reserve {
	return &Reserve{FS: fsys, path: filepath.Join(dir, ReserveName), size: size, stop: stop}
}

// Held returns the space that the reserve has now.
func (r *Reserve) Held() int64 {
	info, err := os.Stat(r.path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// Waiting reports whether a write is waiting for room.
func (r *Reserve) Waiting() bool { return r.waiting.Load() > 0 }

// Fill takes the space that the reserve lacks of its size and extra, but never more than it leaves free.
func (r *Reserve) Fill(extra int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	held, wanted := r.Held(), r.size+extra
	if held >= wanted {
		return nil
	}
	free, err := r.Free(filepath.Dir(r.path))
	size := min(wanted, (held+free)/2)
	if err != nil || size < min(wanted, held+releaseStep) {
		return err
	}
	f, err := os.OpenFile(r.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(allocate(f, size), f.Close())
}

// retry runs step until it no longer fails for lack of space.
func (r *Reserve) retry(step func() error) error {
	for {
		err := step()
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return err
		}
		if !r.release() && !r.wait() {
			return fmt.Errorf("%w: %w", ErrCalledOff, err)
		}
	}
}

func (r *Reserve) release() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.Held()
	return held > 0 && os.Truncate(r.path, max(held-releaseStep, 0)) == nil
}

// wait reports whether to try again.
func (r *Reserve) wait() bool {
	r.waiting.Add(1)
	// It counts as waiting through the next try, too.
	time.AfterFunc(2*roomPoll, func() { r.waiting.Add(-1) })
	select {
	case <-time.After(roomPoll):
		return true
	case <-r.stop:
		return false
	}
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

func (f reservedFile) gather(parts [][]byte, offset int64) error {
	return f.reserve.retry(func() error { return writeGathered(f.File, parts, offset) })
}
