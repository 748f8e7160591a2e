package retention

import (
	"cmp"

	"github.com/keelmq/keelmq/fsm"
)

const (
	// A span takes at most this share of the log's bytes, and of the retention time.
	spansPerLog = 4
	// newestKept checkpoints always stay: a restart loads the newest, or else the one before.
	newestKept = 2
	// A checkpoint also stays if its span is this many times its size. It then costs next
	// to nothing, and lets retention free the disk in smaller steps.
	bytesPerKeptCheckpoint = 1024
)

// needlessCheckpoints returns the checkpoints that can go without making a span too coarse for retention.
func needlessCheckpoints(log fsm.Layout, opts Options) (prune fsm.PruneCheckpoints) {
	if len(log.Spans) <= newestKept {
		return prune
	}
	span, logBytes := log.Spans[0], log.End-log.Spans[0].First.Position
	maxBytes := min(logBytes, cmp.Or(opts.Size, logBytes)) / spansPerLog
	maxAge := opts.Age.Milliseconds() / spansPerLog
	for _, next := range log.Spans[1 : len(log.Spans)-newestKept+1] {
		joined := span.Join(next)
		worthKeeping := span.Bytes() >= bytesPerKeptCheckpoint*span.CheckpointBytes
		if worthKeeping || joined.Bytes() > maxBytes || joined.Ended-joined.Begun > maxAge {
			span = next
			continue
		}
		prune.After = append(prune.After, span.Last.First)
		span = joined
	}
	return prune
}
