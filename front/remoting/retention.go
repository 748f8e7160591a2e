package remotingfront

import (
	"errors"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const (
	retentionInterval = 250 * time.Millisecond
	// An idle log is told the serving time at each hundredth of the retention, and at least
	// at each maxUnlogged. That is the most by which a failover or a restart delays retention.
	maxUnlogged = time.Minute
)

// retain drops the segments that are past the retention time or size. It is a
// command in the log, so all replicas drop the same. Ages are in serving time.
func (l *leader) retain() {
	complaints := rate.Sometimes{Interval: time.Minute}
	housekeeping.Every(l.lead.Context(), retentionInterval, func() {
		// One segment at a time, so that carrying forward needs room for no more.
		more, err := l.retainOnce()
		for more && err == nil {
			more, err = l.retainOnce()
		}
		benign := errors.Is(err, store.ErrNotFound) || errors.Is(err, raftlog.ErrNotProposed) || errors.Is(err, raftlog.ErrUnknownOutcome)
		if err != nil && !benign {
			complaints.Do(func() { l.logger.Error("retention cannot go on", "error", err) })
		}
	})
}

// logAges is what retention needs to know of the log.
type logAges struct {
	// oldest is zero if no segment is sealed.
	oldest, next, open fsm.Segment
	// now is the serving time, and pending the size of the pending records.
	now, pending int64
}

func (a logAges) since(servingTime int64) time.Duration {
	return time.Duration(a.now-servingTime) * time.Millisecond
}

func (l *leader) retainOnce() (dropped bool, err error) {
	var log logAges
	l.replica.View(func(s *fsm.State) {
		log = logAges{open: s.Open, now: s.ServingTime, pending: s.Pending.Bytes()}
		if len(s.Sealed) > 0 {
			log.oldest, log.next = s.Sealed[0], s.SegmentAfter(0)
		}
	})
	unlogged, last := l.lead.Unlogged(), l.replica.Log().Last() // read second, so that no time counts twice
	log.now += unlogged.Milliseconds()

	switch sealed, keep := log.oldest.First != 0, l.opts.Retention; {
	case sealed && (log.oldest.Ended == 0 || log.since(log.oldest.Ended) > keep):
		return l.dropOldest(log, "--retention")
	// Pending records do not count: they would only be carried forward again.
	case sealed && l.opts.RetentionSize > 0 && last.End()-log.next.Position-log.pending >= l.opts.RetentionSize:
		return l.dropOldest(log, "--retention-size")
	// A slow segment is ended early, or its oldest messages would stay for ever.
	case log.open.Begun != 0 && log.since(log.open.Begun) > keep/4:
		return false, l.lead.Roll()
	case (sealed || log.open.Begun != 0) && unlogged > min(keep/100, maxUnlogged):
		return false, l.lead.LogServingTime()
	}
	return false, nil
}

func (l *leader) dropOldest(log logAges, limit string) (dropped bool, err error) {
	plan, err := l.replica.PlanRetain(log.oldest)
	if err == nil {
		err = l.carryForward(log.next.Position)
	}
	if err != nil {
		return false, err
	}
	var messages int64
	l.replica.View(func(s *fsm.State) { messages = plan.Messages(s) })
	results, err := l.lead.Do(fsm.Encode(plan))
	if err != nil || results[0].Outcome != fsm.Done {
		return false, err
	}
	if messages > 0 {
		l.logger.Info("retention dropped a segment", "limit", limit, "messages", messages,
			"size", humanize.IBytes(uint64(log.next.Position-log.oldest.Position)), "age", log.since(log.oldest.Ended).Round(time.Second),
			"stored until", time.UnixMilli(log.oldest.Newest).UTC().Format(time.RFC3339))
	}
	return true, nil
}
