package repair

import (
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/store"
)

const (
	// scrubName is the note that says where the scrub goes on after a restart.
	scrubName = "scrub"
	// scrubRate, in bytes a second, keeps the scrub out of the way of real work.
	scrubRate = 32 << 20
	// maxScrubPause is how soon after a start the scrub begins, at the latest, and
	// how soon it notices that the log has grown.
	maxScrubPause = time.Minute
)

// scrubLoop reads the whole log once in every ScrubInterval, to find damage while
// peers still have a whole copy. It goes from new to old: when retention is
// shorter than a pass, it would otherwise only read what is about to go.
func (r *Repairer) scrubLoop() {
	// The segments from this entry on have been read in this pass.
	done := uint64(math.MaxUint64)
	r.member.Notes().Read(scrubName, &done)
	for running := pause.For(r.ctx, min(r.opts.ScrubInterval/100, maxScrubPause)); running; {
		files := slices.DeleteFunc(r.log.Files(r.replica.Applied()), func(file store.Expected) bool { return file.First >= done })
		if len(files) == 0 {
			done = math.MaxUint64
			running = pause.For(r.ctx, min(r.opts.ScrubInterval/100, maxScrubPause))
			continue
		}
		start, first := time.Now(), files[len(files)-1].First
		size := r.scrub(slices.DeleteFunc(files, func(file store.Expected) bool { return file.First != first }))
		if r.ctx.Err() != nil {
			return
		}
		done = first
		r.member.Notes().Write(scrubName, done)
		running = r.awaitShare(start, size)
	}
}

// scrub checks a segment, its index and the checkpoint before it, and returns the
// bytes that it read of the segment.
func (r *Repairer) scrub(files []store.Expected) (size int64) {
	owed := 0
	for _, file := range files {
		err := r.verify(file, func(bytes int) error {
			if file.Kind == store.KindSegment {
				size += int64(bytes)
			}
			owed += bytes
			if owed >= 1<<20 {
				pause.For(r.ctx, time.Duration(owed)*time.Second/scrubRate)
				owed = 0
			}
			return r.ctx.Err()
		})
		if err != nil && r.ctx.Err() == nil {
			r.log.Suspect(file.LogFile)
		}
	}
	return size
}

// awaitShare waits until a segment has had its share of a pass, and reports whether
// the node still runs.
func (r *Repairer) awaitShare(start time.Time, size int64) bool {
	for {
		share := float64(size) / float64(max(r.log.Bytes(), size, 1))
		left := time.Duration(share*float64(r.opts.ScrubInterval)) - time.Since(start)
		if left <= 0 || !pause.For(r.ctx, min(left, maxScrubPause)) {
			return r.ctx.Err() == nil
		}
	}
}
