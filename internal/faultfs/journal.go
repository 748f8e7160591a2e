package faultfs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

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
		if err := json.NewEncoder(f.journal).Encode(e); err != nil {
			return err
		}
	}
	f.ledger.note(e)
	return e.apply()
}
