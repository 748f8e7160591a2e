package datacmd

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// Report is what a folder holds, and what is wrong with it.
type Report struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// The log runs from entry First to entry Last, which is of Term. It was durable
	// up to Synced, so a lower Last means that damage ends it early.
	First  uint64 `json:"first"`
	Last   uint64 `json:"last"`
	Term   uint64 `json:"term"`
	Synced uint64 `json:"synced"`
	// Committed is how far the folder knows its log to be committed.
	Committed uint64 `json:"committed"`
	// Time is that of the last write, by the leader's clock.
	Time     time.Time      `json:"time,omitzero"`
	Members  []raftlog.Seat `json:"members"`
	Topics   int            `json:"topics"`
	Messages int64          `json:"messages"`
	Faults   []Fault        `json:"faults"`
	// Kept is the files with bytes that were cut off the end of the log.
	Kept []string `json:"kept,omitempty"`
}

// Fault is a file that is damaged or missing.
type Fault struct {
	Path   string `json:"path"`
	Detail string `json:"detail"`
}

// Verify reads every byte of the log, and replays its end as a start would.
// Damage goes into the report, and is no error.
func (f *Folder) Verify(ctx context.Context, progress Progress) (*Report, error) {
	r := &Report{Files: len(f.log.Files), First: f.log.Base, Synced: f.log.Synced, Committed: f.log.Committed, Faults: []Fault{}, Kept: f.log.Kept}
	var err error
	if r.Bytes, err = f.log.Size(); err != nil {
		return nil, err
	}
	var pruned []uint64
	summary, replayErr := fsm.Inspect(f.log, math.MaxUint64, nil)
	if summary != nil {
		r.describe(summary)
		pruned = summary.PrunedCheckpoints
	}
	var done int64
	faults, err := f.log.Check(pruned, func(bytes int) error {
		done += int64(bytes)
		progress(done, r.Bytes)
		return context.Cause(ctx)
	})
	if err != nil {
		return nil, err
	}
	for _, fault := range faults {
		if replayErr != nil && isAbsentCheckpoint(fault.Path) {
			fault.Detail = "it is missing, or was pruned by an entry behind the damage"
		}
		r.add(fault)
	}

	// Check has named the file, unless it is one from another log.
	if _, damaged := errors.AsType[*store.DamageError](replayErr); !damaged || len(faults) == 0 {
		if err := r.note(replayErr); err != nil {
			return nil, err
		}
	}
	if f.ownerFault != nil {
		r.add(f.ownerFault)
	}
	if f.Manifest == nil {
		return r, r.note(raftlog.CheckVotes(f.Dir, r.Term))
	}
	return r, nil
}

func isAbsentCheckpoint(path string) bool {
	file, _ := store.ParseLogFile(filepath.Base(path))
	_, err := os.Stat(path)
	return file.Kind == store.KindCheckpoint && errors.Is(err, os.ErrNotExist)
}

func (r *Report) describe(log *fsm.Summary) {
	r.Last, r.Term, r.Members = log.Index, log.Term, raftlog.Seats(log.Configuration)
	r.Topics, r.Messages = log.Topics, log.Messages
	if log.Time != 0 {
		r.Time = time.UnixMilli(log.Time)
	}
}

// note takes damage into the report, and returns any other error.
func (r *Report) note(err error) error {
	if fault, ok := errors.AsType[*store.DamageError](err); ok {
		r.add(fault)
		return nil
	}
	return err
}

func (r *Report) add(fault *store.DamageError) {
	if !slices.ContainsFunc(r.Faults, func(known Fault) bool { return known.Path == fault.Path }) {
		r.Faults = append(r.Faults, Fault{fault.Path, fault.Detail})
	}
}
