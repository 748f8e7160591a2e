// Package retention drops the log's oldest segments, and the checkpoints that are not needed.
//
// Invariants:
//   - A drop is a command in the log, so all replicas drop the same.
//   - Ages are in serving time: neither a wrong clock nor a stopped group makes a message expire.
//   - Whole spans go: the segments from one checkpoint that is kept to the next.
//   - Pending messages, and those in flight, are carried forward before their segment goes.
package retention

import (
	"errors"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

const (
	interval = 250 * time.Millisecond
	// An idle log is told the serving time at each hundredth of the retention, and at least
	// at each maxUnlogged. That is the most by which a failover or a restart delays retention.
	maxUnlogged = time.Minute
)

// Options is what Retention needs of the broker's settings.
type Options struct {
	// Age is how long messages are kept. Size, unless zero, also bounds the bytes of the log's files.
	Age    time.Duration
	Size   int64
	Logger hclog.Logger
	// CarryInFlight runs before a plan drops the log before a position.
	CarryInFlight func(plan fsm.Retain, position int64) error
}

// Retention drops old segments during one leadership.
type Retention struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	pending *pending.Pending
	opts    Options
}

// New returns the Retention of a leadership. The caller must call Run.
func New(lead *raftlog.Leadership, replica *fsm.Replica, pending *pending.Pending, opts Options) *Retention {
	return &Retention{lead: lead, replica: replica, pending: pending, opts: opts}
}

// Run drops the segments that are past the age or the size, until the leadership ends.
func (r *Retention) Run() {
	complaints := rate.Sometimes{Interval: time.Minute}
	housekeeping.Every(r.lead.Context(), interval, func() {
		// One span at a time, so that carrying forward needs room for no more.
		more, err := r.step()
		for more && err == nil {
			more, err = r.step()
		}
		benign := errors.Is(err, store.ErrNotFound) || errors.Is(err, raftlog.ErrNotProposed) || errors.Is(err, raftlog.ErrUnknownOutcome)
		if err != nil && !benign {
			complaints.Do(func() { r.opts.Logger.Error("retention cannot go on", "error", err) })
		}
	})
}

// since returns how long ago a serving time was.
func since(log fsm.Layout, servingTime int64) time.Duration {
	return time.Duration(log.ServingTime-servingTime) * time.Millisecond
}

// isTooLarge reports whether the files would reach the size even without the oldest segment.
// Pending records do not count, in segments or in checkpoints: they would only be carried forward
// again. And however large the checkpoints are, half of the size is left for the segments.
func (r *Retention) isTooLarge(log fsm.Layout) bool {
	files := log.FileBytes - log.OldestBytes - log.PendingBytes
	for _, span := range log.Spans {
		files -= min(span.CheckpointBytes, log.PendingRowBytes)
	}
	segmentsLeft := log.End - log.Spans[0].Next.Position - log.PendingBytes
	return r.opts.Size > 0 && files >= r.opts.Size && segmentsLeft >= r.opts.Size/2
}

// step reports whether it has freed anything.
func (r *Retention) step() (freed bool, err error) {
	log := r.replica.Layout()
	unlogged := r.lead.Unlogged() // read second, so that no time counts twice
	log.ServingTime += unlogged.Milliseconds()
	prune := needlessCheckpoints(log, r.opts)

	switch sealed, keep := len(log.Spans) > 0, r.opts.Age; {
	case sealed && (log.Spans[0].Ended == 0 || since(log, log.Spans[0].Ended) > keep):
		return r.dropOldest(log, "--retention")
	case len(prune.After) > 0:
		return true, r.lead.Change(prune)
	case sealed && r.isTooLarge(log):
		return r.dropOldest(log, "--retention-size")
	// A slow segment is ended early, or its oldest messages would stay for ever.
	case log.Open.Begun != 0 && since(log, log.Open.Begun) > keep/4:
		return false, r.lead.Roll()
	case (sealed || log.Open.Begun != 0) && unlogged > min(keep/100, maxUnlogged):
		return false, r.lead.LogServingTime()
	}
	return false, nil
}

func (r *Retention) dropOldest(log fsm.Layout, limit string) (dropped bool, err error) {
	oldest := log.Spans[0]
	if err := r.pending.CarryForward(oldest.Next.Position); err != nil {
		return false, err
	}
	plan, err := r.replica.PlanRetain(oldest.Last)
	if errors.Is(err, fsm.ErrNoBase) {
		return false, r.skipCheckpoint(log, err)
	}
	if err != nil {
		return false, err
	}
	messages := r.replica.MessagesDroppedBy(plan)
	if err := r.opts.CarryInFlight(plan, oldest.Next.Position); err != nil {
		return false, err
	}
	results, err := r.lead.Do(fsm.Encode(plan))
	if err != nil || results[0].Outcome != fsm.Done {
		return false, err
	}
	if messages > 0 {
		r.opts.Logger.Info("retention dropped a segment", "limit", limit, "messages", messages,
			"size", humanize.IBytes(uint64(oldest.Bytes())), "age", since(log, oldest.Ended).Round(time.Second),
			"stored until", time.UnixMilli(oldest.Newest).UTC().Format(time.RFC3339))
	}
	return true, nil
}

// skipCheckpoint joins the oldest span to the next, because the checkpoint between them is beyond repair.
func (r *Retention) skipCheckpoint(log fsm.Layout, damage error) error {
	if len(log.Spans) == 1 {
		return r.lead.Roll() // the newest checkpoint is never pruned
	}
	r.opts.Logger.Warn("retention waits for a later checkpoint", "reason", damage)
	return r.lead.Change(fsm.PruneCheckpoints{After: []uint64{log.Spans[0].Last.First}})
}
