package repair

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/store"
)

const (
	// A file that could not be repaired is tried again after a pause that doubles.
	minRepairPause = time.Second
	maxRepairPause = 5 * time.Minute
	// Reads bring that forward, but leave the disk alone for this many times as
	// long as the last attempt took.
	restFactor = 20
)

// verify checks a file, unless retention has taken it or it has been pruned.
func (r *Repairer) verify(file store.Expected, pace func(int) error) error {
	err := store.Verify(r.fs, r.dir, file.LogFile, file.Last, pace)
	pruned := file.Kind == store.KindCheckpoint && r.log.SpanStart(file.First) < file.First
	if pruned || file.First < r.log.First() {
		return nil
	}
	return err
}

// setback is a file that is damaged and could not be repaired yet.
type setback struct {
	pause time.Duration
	// It is tried again at next, or from rested on if a read meets the damage.
	next, rested time.Time
}

// repairLoop repairs the files in which a read or the scrub has met damage.
func (r *Repairer) repairLoop() {
	damaged := map[store.LogFile]setback{}
	r.log.RepairWith(r.ctx.Done(), func(suspects []store.LogFile) (again time.Duration) {
		for _, file := range suspects {
			s := damaged[file]
			if time.Now().After(s.rested) {
				s.next = time.Time{}
			}
			damaged[file] = s
		}
		if len(damaged) > 0 {
			r.repairAll(damaged)
			again = minRepairPause
		}
		r.damagedFiles.Set(float64(len(damaged)))
		return again
	})
}

// repairAll goes from old to new, since a file may be rebuilt from earlier ones.
func (r *Repairer) repairAll(damaged map[store.LogFile]setback) {
	files := r.log.Files(r.replica.Applied())
	expected := map[store.LogFile]bool{}
	for i, file := range files {
		expected[file.LogFile] = true
		s, suspect := damaged[file.LogFile]
		if !suspect || time.Now().Before(s.next) {
			continue
		}
		start := time.Now()
		fault := r.verify(file, nil)
		if fault != nil && s.pause == 0 {
			r.opts.Logger.Error("found damage", "error", fault)
		}
		var err error
		if fault != nil {
			err = r.repair(files[:i+1])
		}
		if err == nil {
			delete(damaged, file.LogFile)
			if fault != nil {
				r.repairs.Inc()
				r.opts.Logger.Info("repaired a file", "file", file.Name())
			}
			continue
		}
		if s.pause == 0 && r.ctx.Err() == nil {
			r.reportLoss(file, err)
		}
		s.pause = min(max(2*s.pause, minRepairPause), maxRepairPause)
		damaged[file.LogFile] = setback{pause: s.pause, next: time.Now().Add(s.pause), rested: time.Now().Add(restFactor * time.Since(start))}
	}
	maps.DeleteFunc(damaged, func(file store.LogFile, _ setback) bool { return !expected[file] })
}

// repair mends the last of files.
func (r *Repairer) repair(files []store.Expected) (err error) {
	file, fsys, dir := files[len(files)-1], r.fs, r.dir
	if _, err := store.ReadPiece(fsys, dir, file.LogFile, 0, 0); err != nil && !file.Sealed {
		// Appends would go on into a file that has no name. A restart repairs it.
		return r.member.Fail(fmt.Errorf("the segment being written is gone: %w", err))
	}
	withSources(r.member, func(sources []store.Source, _ bool) {
		if file.Kind == store.KindSegment {
			err = r.log.Mend(file.First, file.Last, sources)
			return
		}
		var fetched bool
		fetched, err = store.FetchFile(fsys, dir, file.LogFile, sources)
		if fetched || err != nil {
			return
		}
		for _, seg := range slices.Backward(files) {
			if seg.Kind == store.KindSegment {
				err = r.replica.Rebuild(seg.First, seg.Last)
				break
			}
		}
	})
	return cmp.Or(err, r.verify(file, nil), r.log.Repaired(file.LogFile))
}

func (r *Repairer) reportLoss(file store.Expected, cause error) {
	r.opts.Logger.Error("cannot repair a file: no peer has a whole copy; the rest is still served", "file", file.Name(), "error", cause)
	if file.Kind != store.KindSegment {
		return
	}
	losses, err := r.replica.Losses(file.First)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		r.opts.Logger.Error("cannot tell which messages the damaged file holds", "file", file.Name(), "error", err)
	}
	for _, loss := range losses {
		r.opts.Logger.Error("messages cannot be read", "file", file.Name(), "range", loss.String())
	}
}
