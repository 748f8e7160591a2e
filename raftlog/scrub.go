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
	// scrubRate, in bytes a second, keeps the scrub out of the way of real work.
	scrubRate = 32 << 20
	// firstScrub is how soon after a start the scrub begins, at the latest.
	firstScrub = time.Minute
	// A file that could not be repaired is tried again after a pause that doubles.
	minRepairPause = time.Second
	maxRepairPause = 5 * time.Minute
)

// scrubLoop reads the whole log again and again, to find damage while peers
// still have a whole copy.
func (g *Group) scrubLoop() {
	owed := 0
	pace := func(bytes int) error {
		if owed += bytes; owed >= 1<<20 {
			sleep(g.ctx, time.Duration(owed)*time.Second/scrubRate)
			owed = 0
		}
		return g.ctx.Err()
	}
	for pause := min(g.opts.ScrubInterval, firstScrub); sleep(g.ctx, pause); pause = g.opts.ScrubInterval {
		for _, file := range g.log.Files(g.replica.Applied()) {
			if err := g.verify(file, pace); err != nil && g.ctx.Err() == nil {
				g.log.Suspect(file.LogFile)
			}
		}
	}
}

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
	next  time.Time
}

// repairLoop repairs the files in which a read or the scrub has met damage.
func (g *Group) repairLoop() {
	damaged := map[store.LogFile]setback{}
	for {
		suspects, more := g.log.Suspects()
		for _, file := range suspects {
			if _, known := damaged[file]; !known {
				damaged[file] = setback{}
			}
		}
		var retry <-chan time.Time
		if len(damaged) > 0 {
			g.repairAll(damaged)
			retry = time.After(minRepairPause)
		}
		g.stats.damagedFiles.Set(float64(len(damaged)))
		select {
		case <-more:
		case <-retry:
		case <-g.ctx.Done():
			return
		}
	}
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
		damaged[file.LogFile] = setback{s.pause, time.Now().Add(s.pause)}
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
			_, _, err = store.MendSegment(fsys, dir, file.First, file.Last, sources)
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
