package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/store"
)

const (
	// keyPromises held the bare term in format 1, so one write migrates the file.
	keyPromises = "CurrentTerm"
	// keyOldVote held the vote's term and candidate in format 1.
	keyOldVote = "Vote"
	// maxOldTerm is beyond any real term. Format 1 had no checksum to tell rot by.
	maxOldTerm = 1 << 24
	// votesPages is twice what the file ever uses. All are written at the start, so
	// that a vote needs no space.
	votesPages = 16
)

// promises is what a member must never forget, beyond its log.
type promises struct {
	term      uint64
	voteTerm  uint64
	candidate []byte
	// reached is how far the log may have gone before its end was cut off.
	reached store.Reach
}

const promisesSize = 4*8 + 4 // without the candidate

func (p promises) encode() (b []byte) {
	for _, n := range []uint64{p.term, p.voteTerm, p.reached.Term, p.reached.Index} {
		b = be.AppendUint64(b, n)
	}
	b = append(b, p.candidate...)
	return be.AppendUint32(b, store.Checksum(0, b))
}

// decodePromises also reports whether the file is still of format 1.
func decodePromises(f *boltFile) (p promises, old bool, err error) {
	for key := range f.values {
		if key != keyPromises && key != keyOldVote {
			return p, false, fmt.Errorf("it has the unknown key %.40q", key)
		}
	}
	b := f.values[keyPromises]
	if len(b) == 0 || len(b) == 8 {
		p, err = decodeOldPromises(f)
		return p, true, err
	}
	end := len(b) - 4
	if len(b) < promisesSize || be.Uint32(b[end:]) != store.Checksum(0, b[:end]) {
		return p, false, errors.New("its term and vote fail their checksum")
	}
	reached := store.Reach{Term: be.Uint64(b[16:]), Index: be.Uint64(b[24:])}
	return promises{term: be.Uint64(b), voteTerm: be.Uint64(b[8:]), reached: reached, candidate: b[32:end]}, false, nil
}

func decodeOldPromises(f *boltFile) (p promises, err error) {
	if term := f.values[keyPromises]; len(term) == 8 {
		p.term = be.Uint64(term)
	}
	if vote := f.values[keyOldVote]; len(vote) >= 8 {
		p.voteTerm, p.candidate = be.Uint64(vote), vote[8:]
	}
	switch {
	case f.oneMeta:
		return p, errors.New("a meta page is bad, and its last vote may have gone with it")
	case p.term > maxOldTerm || p.voteTerm > p.term:
		return p, fmt.Errorf("it has the impossible term %d, with a vote in term %d", p.term, p.voteTerm)
	}
	return p, nil
}

// votesFile is raft.db.
type votesFile struct {
	path string
	db   *raftboltdb.BoltStore
}

// readVotes checks a folder's raft.db, and changes nothing.
func readVotes(dir string) (f *boltFile, p promises, old bool, err error) {
	path := filepath.Join(dir, votesName)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, p, false, err
	}
	if err == nil {
		f, err = parseBolt(data)
	}
	if err == nil {
		p, old, err = decodePromises(f)
	}
	if err != nil {
		return nil, p, false, &store.DamageError{Path: path, Detail: err.Error() + "; " + votesHint}
	}
	return f, p, old, nil
}

const votesHint = disk.ReplaceHint + "; a node that runs alone goes on after keelmq recover"

// createVotes replaces a folder's raft.db with one that has promised nothing. It
// is only for a folder whose identity nobody knows yet.
func createVotes(dir string) error {
	path := filepath.Join(dir, votesName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	db, err := raftboltdb.NewBoltStore(path)
	if err != nil {
		return fmt.Errorf("creating %s: %w", path, err)
	}
	return errors.Join(db.Close(), store.OS{}.SyncDir(dir))
}

func openVotesFile(dir string) (*votesFile, promises, error) {
	content, p, old, err := readVotes(dir)
	if err != nil {
		return nil, p, err
	}
	f := &votesFile{path: filepath.Join(dir, votesName)}
	if err := f.claimSpace(content); err != nil && !disk.OutOfSpace(err) {
		return nil, p, err
	}
	// Opening commits a transaction, which completes a write that a crash left at one copy.
	f.db, err = raftboltdb.NewBoltStore(f.path)
	if err != nil {
		return nil, p, fmt.Errorf("opening %s: %w", f.path, err)
	}
	if old {
		if err := f.write(p); err != nil {
			return nil, p, errors.Join(err, f.Close())
		}
	}
	return f, p, nil
}

// claimSpace writes the pages that are not in use yet. bbolt would leave holes.
func (f *votesFile) claimSpace(content *boltFile) error {
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(make([]byte, max(votesPages*content.pageSize-content.size, 0)), int64(content.size))
	return errors.Join(err, file.Close())
}

// write commits twice, so that both meta pages lead to the same promises. bbolt
// falls back to the older one, in silence, when the newer is bad.
func (f *votesFile) write(p promises) (err error) {
	// The file may have been damaged since it was checked.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = &store.DamageError{Path: f.path, Detail: fmt.Sprint(cause, "; ", votesHint)}
		}
	}()
	for range 2 {
		if err := f.db.Set([]byte(keyPromises), p.encode()); err != nil {
			return fmt.Errorf("writing %s: %w", f.path, err)
		}
	}
	return nil
}

func (f *votesFile) Close() error { return f.db.Close() }
