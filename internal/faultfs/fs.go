// Package faultfs is a store.FS over real files that can lose power, fail, fill up, slow down or hang.
//
// Every change goes to the real file at once, as it would go to the page cache, and is remembered until a
// Sync or SyncDir covers it. PowerLoss then rewrites the files as a disk might have kept them. No real
// fsync is ever issued. Files that existed before the FS touched them count as durable.
//
// The death of a process loses nothing, but makes nothing durable either. Restart models that within one
// process, and Open across real ones.
package faultfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/keelmq/keelmq/store"
)

// ErrDown is the result of every operation after PowerLoss or Restart.
var ErrDown = errors.New("faultfs: the machine is down")

// FS implements store.FS. Its methods are safe for concurrent use.
type FS struct {
	mu      sync.Mutex // held across each change, so that the ledger and the files agree
	ledger  *ledger
	journal *os.File // nil unless made by Open
	// journaled counts the bytes of data in the journal since its summary.
	journaled  int
	justSynced bool // the last event in the journal is a sync
	down       bool

	ops      int
	cutAt    int // the value of ops at which power fails; 0 for never
	cutSeed  uint64
	faults   Faults
	space    space
	replaced chan struct{} // closed when faults changes or the machine goes down
}

// New returns a healthy file system.
func New() *FS { return &FS{ledger: newLedger(), replaced: make(chan struct{})} }

// Restart is kill -9: f and its open files stop working, and the returned FS, which has no faults set,
// takes over whatever is still unsynced. After a power loss that is nothing.
func (f *FS) Restart() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.goDown()
	next := New()
	next.ledger, f.ledger = f.ledger, next.ledger
	next.journal, f.journal = f.journal, nil
	return next
}

func (f *FS) goDown() {
	f.down = true
	f.wake()
}

// OpenFile implements store.FS.
func (f *FS) OpenFile(path string, flag int) (store.File, error) {
	path = filepath.Clean(path)
	op := Read
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		op = Name
	}
	var opened *file
	err := f.do(op, path, func() (err error) {
		opened, err = f.open(path, flag)
		return err
	})
	if err != nil {
		if opened != nil {
			_ = opened.Close()
		}
		return nil, err
	}
	return opened, nil
}

func (f *FS) open(path string, flag int) (*file, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && flag&os.O_CREATE != 0 {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return nil, err
		}
		// Its name needs room in the folder.
		if err := f.space.take(path, 0, 1); err != nil {
			return nil, err
		}
		if err := f.perform(event{Kind: created, Path: path, Inode: f.ledger.newInode()}); err != nil {
			return nil, err
		}
		flag &^= os.O_EXCL
	}
	real, err := store.OS{}.OpenFile(path, flag&^os.O_TRUNC)
	if err != nil {
		return nil, err
	}
	opened := &file{File: real, fs: f, path: path, inode: f.ledger.inodeOf(path), writable: flag&(os.O_WRONLY|os.O_RDWR) != 0}
	if flag&os.O_TRUNC != 0 {
		return opened, opened.change(event{Kind: truncated})
	}
	return opened, nil
}

// Rename implements store.FS, within one directory.
func (f *FS) Rename(from, to string) error {
	from, to = filepath.Clean(from), filepath.Clean(to)
	return f.do(Name, from, func() error {
		if _, err := os.Stat(from); err != nil || from == to {
			return err
		}
		e := event{Kind: renamed, Path: from, To: to, Inode: f.ledger.inodeOf(from)}
		old, err := os.ReadFile(to)
		if err == nil {
			e.Victim, e.Old = f.ledger.inodeOf(to), old
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return f.perform(e)
	})
}

// Remove implements store.FS.
func (f *FS) Remove(path string) error {
	path = filepath.Clean(path)
	return f.do(Name, path, func() error {
		old, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return f.perform(event{Kind: removed, Path: path, Victim: f.ledger.inodeOf(path), Old: old})
	})
}

// ReadDir implements store.FS.
func (f *FS) ReadDir(dir string) (names []string, err error) {
	err = f.do(Read, dir, func() error {
		names, err = store.OS{}.ReadDir(dir)
		return err
	})
	return names, err
}

// SyncDir implements store.FS.
func (f *FS) SyncDir(dir string) error {
	return f.sync(event{Kind: dirSynced, Path: filepath.Clean(dir)})
}

// sync covers only what came before the call, however long a slow disk makes it last.
func (f *FS) sync(e event) error {
	f.mu.Lock()
	e.Covers = f.ledger.seq
	f.mu.Unlock()
	return f.do(Sync, e.Path, func() error { return f.perform(e) })
}

// Free implements store.FS.
func (f *FS) Free(dir string) (free int64, err error) {
	err = f.do(Read, dir, func() error {
		switch {
		case f.faults.Free != nil:
			free = *f.faults.Free
		case f.space.size > 0:
			free = f.space.free()
		default:
			free, err = store.OS{}.Free(dir)
		}
		return err
	})
	return free, err
}

// file reads through its own handle, but changes the file through its current name.
type file struct {
	store.File
	fs       *FS
	path     string // as opened; for errors
	inode    inode
	writable bool
}

func (h *file) ReadAt(p []byte, off int64) (n int, err error) {
	err = h.fs.do(Read, h.path, func() error {
		n, err = h.File.ReadAt(p, off)
		return err
	})
	return n, err
}

func (h *file) Size() (size int64, err error) {
	err = h.fs.do(Read, h.path, func() error {
		size, err = h.File.Size()
		return err
	})
	return size, err
}

func (h *file) WriteAt(p []byte, off int64) (int, error) {
	err := h.fs.do(Write, h.path, func() error {
		return h.change(event{Kind: written, Offset: off, Data: append([]byte(nil), p...)})
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (h *file) Truncate(size int64) error {
	return h.fs.do(Write, h.path, func() error { return h.change(event{Kind: truncated, Offset: size}) })
}

func (h *file) Sync() error {
	return h.fs.sync(event{Kind: synced, Path: h.path, Inode: h.inode})
}

// change completes a write or truncation with the bytes that it destroys, and performs it.
func (h *file) change(e event) (err error) {
	if e.OldSize, err = h.File.Size(); err != nil {
		return err
	}
	if !h.writable {
		return &fs.PathError{Op: "write", Path: h.path, Err: fs.ErrPermission}
	}
	e.Inode, e.Path = h.inode, h.fs.ledger.pathOf[h.inode]
	if e.Path == "" {
		return e.applyTo(h.File) // it has no name any more, so only open handles can tell
	}
	end := e.OldSize
	if e.Kind == written {
		if err := h.fs.space.take(e.Path, e.OldSize, e.Offset+int64(len(e.Data))); err != nil {
			return err
		}
		end = min(end, e.Offset+int64(len(e.Data)))
	}
	if end > e.Offset {
		if e.Old, err = readRange(e.Path, e.Offset, end); err != nil {
			return err
		}
	}
	return h.fs.perform(e)
}

func readRange(path string, from, to int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, to-from)
	_, err = io.ReadFull(io.NewSectionReader(f, from, to-from), data)
	return data, err
}
