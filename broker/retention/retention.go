// Package retention drops the log's oldest segments.
//
// Invariants:
//   - A drop is a command in the log, so all replicas drop the same.
//   - Ages are in serving time: neither a wrong clock nor a stopped group makes a message expire.
//   - Pending messages are carried forward before their segment goes.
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
	// Age is how long messages are kept. Size, unless zero, also bounds the log's bytes.
	Age    time.Duration
	Size   int64
	Logger hclog.Logger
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
		// One segment at a time, so that carrying forward needs room for no more.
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
func since(log fsm.LogAges, servingTime int64) time.Duration {
	return time.Duration(log.ServingTime-servingTime) * time.Millisecond
}

func (r *Retention) step() (dropped bool, err error) {
	log := r.replica.LogAges()
	unlogged, last := r.lead.Unlogged(), r.replica.Log().Last() // read second, so that no time counts twice
	log.ServingTime += unlogged.Milliseconds()

	switch sealed, keep := log.Oldest.First != 0, r.opts.Age; {
	case sealed && (log.Oldest.Ended == 0 || since(log, log.Oldest.Ended) > keep):
		return r.dropOldest(log, "--retention")
	// Pending records do not count: they would only be carried forward again.
	case sealed && r.opts.Size > 0 && last.End()-log.Next.Position-log.PendingBytes >= r.opts.Size:
		return r.dropOldest(log, "--retention-size")
	// A slow segment is ended early, or its oldest messages would stay for ever.
	case log.Open.Begun != 0 && since(log, log.Open.Begun) > keep/4:
		return false, r.lead.Roll()
	case (sealed || log.Open.Begun != 0) && unlogged > min(keep/100, maxUnlogged):
		return false, r.lead.LogServingTime()
	}
	return false, nil
}

func (r *Retention) dropOldest(log fsm.LogAges, limit string) (dropped bool, err error) {
	plan, err := r.replica.PlanRetain(log.Oldest)
	if err == nil {
		err = r.pending.CarryForward(log.Next.Position)
	}
	if err != nil {
		return false, err
	}
	messages := r.replica.MessagesDroppedBy(plan)
	results, err := r.lead.Do(fsm.Encode(plan))
	if err != nil || results[0].Outcome != fsm.Done {
		return false, err
	}
	if messages > 0 {
		r.opts.Logger.Info("retention dropped a segment", "limit", limit, "messages", messages,
			"size", humanize.IBytes(uint64(log.Next.Position-log.Oldest.Position)), "age", since(log, log.Oldest.Ended).Round(time.Second),
			"stored until", time.UnixMilli(log.Oldest.Newest).UTC().Format(time.RFC3339))
	}
	return true, nil
}
