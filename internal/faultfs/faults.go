package faultfs

import (
	"errors"
	"io/fs"
	"syscall"
	"time"
)

// Op is a set of kinds of operation.
type Op uint8

// The kinds of operation.
const (
	Read  Op = 1 << iota // ReadAt, Size, ReadDir, Free, and OpenFile without O_CREATE or O_TRUNC
	Write                // WriteAt, Truncate
	Sync                 // Sync, SyncDir
	Name                 // Rename, Remove, and OpenFile with O_CREATE or O_TRUNC

	Changes = Write | Sync | Name
)

// Faults says how the disk misbehaves. The zero value is a healthy disk.
type Faults struct {
	// On selects the operations that Delay, Hang and Err affect.
	On Op
	// Delay passes before each operation takes effect.
	Delay time.Duration
	// Hang blocks operations until Set ends it or the machine goes down.
	Hang bool
	// Err, such as syscall.EIO, fails operations, which then have no effect.
	Err syscall.Errno
	// Free, if not nil, is what FS.Free reports.
	Free *int64
}

// Set replaces the current faults.
func (f *FS) Set(faults Faults) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = faults
	f.wake()
}

func (f *FS) wake() {
	close(f.replaced)
	f.replaced = make(chan struct{})
}

// Ops counts the operations in Changes so far.
func (f *FS) Ops() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ops
}

// PowerLossAt arranges PowerLoss(seed) during the n-th operation in Changes from now, counting from 1.
// That operation fails with ErrDown. A sync has no effect; any other may be kept, like all unsynced ones.
func (f *FS) PowerLossAt(n int, seed uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cutAt, f.cutSeed = f.ops+n, seed
}

// Down reports whether power was lost or Restart called.
func (f *FS) Down() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.down
}

// do runs one operation under the lock, subject to the faults.
func (f *FS) do(op Op, path string, run func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if delay := f.faults.Delay; f.faults.On&op != 0 && delay > 0 {
		f.mu.Unlock()
		time.Sleep(delay)
		f.mu.Lock()
	}
	for f.faults.On&op != 0 && f.faults.Hang && !f.down {
		replaced := f.replaced
		f.mu.Unlock()
		<-replaced
		f.mu.Lock()
	}
	if f.down {
		return ErrDown
	}
	if f.faults.On&op != 0 && f.faults.Err != 0 {
		return &fs.PathError{Op: "faultfs", Path: path, Err: f.faults.Err}
	}
	if op == Read {
		return run()
	}
	if f.ops++; f.ops != f.cutAt {
		return run()
	}
	if op != Sync {
		_ = run() // nobody lives to hear the result
	}
	return errors.Join(ErrDown, f.powerLoss(f.cutSeed))
}
