package raftlog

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

// verify checks a file, unless retention has taken it.
func (g *Group) verify(file store.Expected, pace func(int) error) error {
	err := store.Verify(g.opts.FS, g.opts.Dir, file.LogFile, file.Last, pace)
	if file.First < g.log.First() {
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
func (g *Group) repairLoop() {
	damaged := map[store.LogFile]setback{}
	g.log.RepairWith(g.ctx.Done(), func(suspects []store.LogFile) (pause time.Duration) {
		for _, file := range suspects {
			s := damaged[file]
			if time.Now().After(s.rested) {
				s.next = time.Time{}
			}
			damaged[file] = s
		}
		if len(damaged) > 0 {
			g.repairAll(damaged)
			pause = minRepairPause
		}
		g.stats.damagedFiles.Set(float64(len(damaged)))
		return pause
	})
}

// repairAll goes from old to new, since a file may be rebuilt from earlier ones.
func (g *Group) repairAll(damaged map[store.LogFile]setback) {
	files := g.log.Files(g.replica.Applied())
	expected := map[store.LogFile]bool{}
	for i, file := range files {
		expected[file.LogFile] = true
		s, suspect := damaged[file.LogFile]
		if !suspect || time.Now().Before(s.next) {
			continue
		}
		start := time.Now()
		fault := g.verify(file, nil)
		if fault != nil && s.pause == 0 {
			g.logger.Error("found damage", "error", fault)
		}
		var err error
		if fault != nil {
			err = g.repair(files[:i+1])
		}
		if err == nil {
			if delete(damaged, file.LogFile); fault != nil {
				g.stats.repairs.Inc()
				g.logger.Info("repaired a file", "file", file.Name())
			}
			continue
		}
		if s.pause == 0 && g.ctx.Err() == nil {
			g.reportLoss(file, err)
		}
		s.pause = min(max(2*s.pause, minRepairPause), maxRepairPause)
		damaged[file.LogFile] = setback{pause: s.pause, next: time.Now().Add(s.pause), rested: time.Now().Add(restFactor * time.Since(start))}
	}
	maps.DeleteFunc(damaged, func(file store.LogFile, _ setback) bool { return !expected[file] })
}

// repair mends the last of files.
func (g *Group) repair(files []store.Expected) (err error) {
	file, fsys, dir := files[len(files)-1], g.opts.FS, g.opts.Dir
	if _, err := store.ReadPiece(fsys, dir, file.LogFile, 0, 0); err != nil && !file.Sealed {
		// Appends would go on into a file that has no name. A restart repairs it.
		return g.fail(fmt.Errorf("the segment being written is gone: %w", err))
	}
	g.withSources(func(sources []store.Source, _ bool) {
		if file.Kind == store.KindSegment {
			err = g.log.Mend(file.First, file.Last, sources)
			return
		}
		var fetched bool
		if fetched, err = store.FetchFile(fsys, dir, file.LogFile, sources); fetched || err != nil {
			return
		}
		for _, seg := range slices.Backward(files) {
			if seg.Kind == store.KindSegment {
				err = g.replica.Rebuild(seg.First, seg.Last)
				break
			}
		}
	})
	return cmp.Or(err, g.verify(file, nil), g.log.Repaired(file.LogFile))
}

func (g *Group) reportLoss(file store.Expected, cause error) {
	g.logger.Error("cannot repair a file: no peer has a whole copy; the rest is still served", "file", file.Name(), "error", cause)
	if file.Kind != store.KindSegment {
		return
	}
	losses, err := g.replica.Losses(file.First)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		g.logger.Error("cannot tell which messages the damaged file holds", "file", file.Name(), "error", err)
	}
	for _, loss := range losses {
		g.logger.Error("messages cannot be read", "file", file.Name(), "range", loss.String())
	}
}
