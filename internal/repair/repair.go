// Package repair finds damage in a member's log files, and mends it from the other
// members' copies: at the start, when the log cannot be opened, and while the node runs,
// when a read or the scrub meets it.
//
// Invariants:
//   - Peers give their files as they are, and whoever takes a piece checks it.
//   - A node that cannot open its log does not vote, but serves its files, so nodes that
//     are all damaged can repair each other.
//   - The log is cut at its damage only under a new identity, and only if the group
//     has all that is known to be committed here.
package repair

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

// Member is this node in its group: a raftlog.Member.
type Member interface {
	Context() context.Context
	Fail(error) error
	Notes() disk.Notes
	GroupSize() int
	Serve(peer.Channel, func(*peer.Conn))
	Listen()
	DialOthers(peer.Channel) (conns []*peer.Conn, led bool)
	LeaderIsPast(dropped, applied uint64) bool
	BecomeNew() error
}

// Options describes a repairer.
type Options struct {
	// Peers is the number of nodes that --peers names, this one included.
	Peers int
	// ScrubInterval is the time over which one reading of the whole log is spread. Zero means a week.
	ScrubInterval time.Duration
	Logger        hclog.Logger
}

// Repairer looks after one replica's files.
type Repairer struct {
	opts         Options
	repairs      prometheus.Counter
	damagedFiles prometheus.Gauge

	// Open sets the rest.
	member Member
	ctx    context.Context
	fs     store.FS
	dir    string
	// opened is set once replica and log are.
	opened  atomic.Bool
	replica *fsm.Replica
	log     *store.Store
}

// New returns a repairer that has no replica yet.
func New(opts Options) *Repairer {
	opts.ScrubInterval = cmp.Or(opts.ScrubInterval, 7*24*time.Hour)
	return &Repairer{
		opts:         opts,
		repairs:      prometheus.NewCounter(prometheus.CounterOpts{Name: "keelmq_repairs_total", Help: "Damaged files repaired."}),
		damagedFiles: prometheus.NewGauge(prometheus.GaugeOpts{Name: "keelmq_damaged_files", Help: "Damaged files not repaired yet."}),
	}
}

// Open is fsm.Open with the help of the other members. From then on they can have this node's files.
func (r *Repairer) Open(member Member, opts fsm.Options) (*fsm.Replica, error) {
	r.member, r.ctx, r.fs, r.dir = member, member.Context(), opts.FS, opts.Dir
	member.Serve(channelFiles, r.serveFiles)
	replica, err := r.salvage(opts)
	if err != nil {
		return nil, err
	}
	r.replica, r.log = replica, replica.Log()
	r.opened.Store(true)
	return replica, nil
}

// Run scrubs and repairs until the node stops. The replica must stay open until it returns.
func (r *Repairer) Run() {
	var scrub sync.WaitGroup
	scrub.Go(r.scrubLoop)
	r.repairLoop()
	scrub.Wait()
}

// Collectors returns the metrics.
func (r *Repairer) Collectors() []prometheus.Collector {
	return []prometheus.Collector{r.repairs, r.damagedFiles}
}
