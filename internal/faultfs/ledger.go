package faultfs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/keelmq/keelmq/store"
)

// An inode identifies a file through renames. Zero is no file.
type inode int

type kind uint8

const (
	written kind = iota
	truncated
	created
	renamed
	removed
	synced
	dirSynced
	// summary stands for all the events before it in a journal.
	summary
)

// An event is one operation, with what it takes to undo it.
type event struct {
	Seq      int
	Kind     kind
	Path, To string
	Inode    inode
	Victim   inode  // the file that a removal or rename unlinks
	Offset   int64  // of a write; the new size of a truncation
	Data     []byte // of a write
	Old      []byte // the bytes lost from Offset on, or all of Victim
	OldSize  int64
	Covers   int // the last Seq that a sync makes durable

	// Of a summary: the ledger's fields of these names.
	PathOf   map[inode]string `json:",omitempty"`
	Unsynced []event          `json:",omitempty"`
}

func (e event) changesContent() bool { return e.Kind == written || e.Kind == truncated }

// ledger knows what is not yet durable.
type ledger struct {
	seq       int
	lastInode inode
	inodeAt   map[string]inode
	pathOf    map[inode]string
	unsynced  []event // in order
}

func newLedger() *ledger {
	return &ledger{inodeAt: map[string]inode{}, pathOf: map[inode]string{}}
}

func (l *ledger) newInode() inode {
	l.lastInode++
	return l.lastInode
}

// inodeOf identifies a file that exists.
func (l *ledger) inodeOf(path string) inode {
	if l.inodeAt[path] == 0 {
		l.link(path, l.newInode())
	}
	return l.inodeAt[path]
}

func (l *ledger) link(path string, id inode) {
	l.unlink(l.pathOf[id])
	l.unlink(path)
	l.inodeAt[path], l.pathOf[id] = id, path
}

func (l *ledger) unlink(path string) {
	delete(l.pathOf, l.inodeAt[path])
	delete(l.inodeAt, path)
}

// note takes account of an event, new or read from a journal.
func (l *ledger) note(e event) {
	l.seq, l.lastInode = e.Seq, max(l.lastInode, e.Inode, e.Victim)
	switch e.Kind {
	case summary:
		for id, path := range e.PathOf {
			l.link(path, id)
		}
		l.unsynced = e.Unsynced
		return
	case synced:
		l.unsynced = slices.DeleteFunc(l.unsynced, func(u event) bool {
			return u.Seq <= e.Covers && u.changesContent() && u.Inode == e.Inode
		})
		return
	case dirSynced:
		l.unsynced = slices.DeleteFunc(l.unsynced, func(u event) bool {
			return u.Seq <= e.Covers && !u.changesContent() && filepath.Dir(u.Path) == e.Path
		})
		return
	case renamed:
		l.link(e.To, e.Inode)
	case removed:
		l.unlink(e.Path)
	default:
		l.link(e.Path, e.Inode)
	}
	l.unsynced = append(l.unsynced, e)
}

// apply makes the change to the real files. Repeating the latest event does no harm.
func (e event) apply() error {
	switch e.Kind {
	case renamed:
		return unlessGone(os.Rename(e.Path, e.To))
	case removed:
		return unlessGone(os.Remove(e.Path))
	case synced, dirSynced, summary:
		return nil
	}
	f, err := store.OS{}.OpenFile(e.Path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	return errors.Join(e.applyTo(f), f.Close())
}

func (e event) applyTo(f store.File) (err error) {
	switch e.Kind {
	case written:
		_, err = f.WriteAt(e.Data, e.Offset)
	case truncated:
		err = f.Truncate(e.Offset)
	}
	return err
}

func unlessGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
