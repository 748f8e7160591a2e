package faultfs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

// maxJournaled bounds what a start must replay, and so how long it takes.
const maxJournaled = 2 << 20

// Open returns a file system that also keeps its ledger in a journal file, outside the folders it serves.
// Once its process is dead, another can Open the journal to carry on, or to call PowerLoss. Removing the
// journal makes everything durable. The caller must Close it.
func Open(journal string) (*FS, error) {
	file, err := os.OpenFile(journal, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	f := New()
	f.journal = file
	if err := f.replay(); err != nil {
		return nil, errors.Join(fmt.Errorf("replay %s: %w", journal, err), file.Close())
	}
	return f, nil
}

// replay finishes the operation that the last process may have died in, or forgets it if its line is cut short.
func (f *FS) replay() error {
	lines, err := io.ReadAll(f.journal)
	if err != nil {
		return err
	}
	lines = lines[:bytes.LastIndexByte(lines, '\n')+1]
	f.journaled = len(lines)
	last := event{Kind: synced}
	for line := range bytes.Lines(lines) {
		last = event{}
		if err := json.Unmarshal(line, &last); err != nil {
			return err
		}
		f.ledger.note(last)
	}
	return errors.Join(f.journal.Truncate(int64(len(lines))), last.apply())
}

// Close releases the journal, if there is one.
func (f *FS) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.goDown()
	if f.journal == nil {
		return nil
	}
	return f.journal.Close()
}

// perform journals an event, and only then lets it reach the files.
func (f *FS) perform(e event) error {
	e.Seq = f.ledger.seq + 1
	if f.journal != nil {
		if err := f.record(e); err != nil {
			return err
		}
	}
	f.ledger.note(e)
	return e.apply()
}

func (f *FS) record(e event) error {
	// After a sync, the least is left to summarize.
	if f.journaled > maxJournaled && f.justSynced {
		if err := f.summarize(); err != nil {
			return err
		}
	}
	f.journaled, f.justSynced = f.journaled+len(e.Data)+len(e.Old), e.Kind == synced
	return json.NewEncoder(f.journal).Encode(e)
}

// summarize replaces the journal with one that holds only the ledger.
func (f *FS) summarize() error {
	l, path := f.ledger, f.journal.Name()
	line, err := json.Marshal(event{Kind: summary, Seq: l.seq, Inode: l.lastInode, PathOf: l.pathOf, Unsynced: l.unsynced})
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", append(line, '\n'), 0o600); err != nil {
		return err
	}
	if err := errors.Join(os.Rename(path+".new", path), f.journal.Close()); err != nil {
		return err
	}
	f.journaled = 0
	f.journal, err = os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	return err
}
