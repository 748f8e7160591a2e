// Package consuming reads queues for consumers, and keeps their groups' offsets.
// A pull is in pull.go, from its arrival to its reply.
//
// Invariants:
//   - A pull sees only committed messages, so it needs no proof of leadership. Any answer of
//     a pull that could rewind a group waits for one. The methods that only look up an offset
//     or a message answer from this replica: their callers pass a barrier first.
//   - A held pull is checked again whenever it wakes: its rights, its filter and the queue's life.
//   - No pull passes a message that its filter rejects and another member's accepts: see rivals.go.
//   - A commit that changes nothing writes nothing.
//   - An offset from an earlier life of a queue never skips a message of the present one: see lives.go.
//   - Neither a late commit, a lost reply nor a change of leader undoes a reset: see resets.go.
package consuming

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/namespaces"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/raftlog"
)

// Options is the neighbours that Consuming uses.
type Options struct {
	Groups     *groups.Groups
	Namespaces *namespaces.Owners
	Disk       *diskshares.Shares
	Traffic    *traffic.Counters
	Logger     hclog.Logger
	// RetryKept is called before a group that has switched from POP passes what retention has taken from a queue.
	RetryKept func(fsm.GroupQueue) error
}

// Consuming serves one leadership.
type Consuming struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	opts    Options
	commits commitsInFlight
	filters sharedFilters
	// complaints thins out the log lines that every request can cause.
	complaints rate.Sometimes
}

// New returns the Consuming of a leadership. Call it before the leadership takes any message.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Consuming {
	c := &Consuming{lead: lead, replica: replica, opts: opts, complaints: rate.Sometimes{First: 100, Interval: time.Second}}
	c.rewindOffsets()
	return c
}

// rewindOffsets must come before any message, while the offsets still lie beyond the end.
func (c *Consuming) rewindOffsets() {
	if c.replica.HasOffsetBeyondEnd() {
		c.opts.Logger.Warn("some groups have offsets beyond the ends of their queues, and will read those queues from the start")
		c.lead.Go(fsm.Encode(fsm.RewindOffsets{}), func([]fsm.Result, error) {}) // the next leader tries again
	}
}

// Reader serves the requests of one connection that depend on what it has been told before.
type Reader struct {
	consuming *Consuming
	conn      *groups.Conn
	limits    *admission.Client
	ctx       context.Context

	// The tables are charged to the connection's notes. A Reader can do without any of them.
	mu      sync.Mutex
	filters map[groupTopic]*compiledFilter
	// told is the index of the last reset that the client was given for each queue.
	told    map[fsm.GroupQueue]uint64
	cursors map[fsm.GroupQueue]*cursor
	lookups map[topicQueue]lookups
}

type groupTopic struct{ group, topic string }

type topicQueue struct {
	topic string
	queue int32
}

// Reader returns the Reader of a connection. The end of ctx releases its held pulls.
func (c *Consuming) Reader(ctx context.Context, conn *groups.Conn, limits *admission.Client) *Reader {
	return &Reader{
		consuming: c, conn: conn, limits: limits, ctx: ctx,
		filters: map[groupTopic]*compiledFilter{}, told: map[fsm.GroupQueue]uint64{},
		cursors: map[fsm.GroupQueue]*cursor{}, lookups: map[topicQueue]lookups{},
	}
}

// remember stores a value in one of a Reader's tables. If there is no room, the table starts afresh.
func remember[K comparable, V any](notes *admission.Allowance, table *map[K]V, key K, value V) {
	_, known := (*table)[key]
	fits := known || notes.Take(admission.NoteMemory)
	if !fits {
		notes.Return(len(*table) * admission.NoteMemory)
		notes.Force(admission.NoteMemory)
		*table = map[K]V{}
	}
	(*table)[key] = value
}

// cloned returns a key that does not keep a request's buffer alive.
func cloned(at fsm.GroupQueue) fsm.GroupQueue {
	return fsm.GroupQueue{Group: strings.Clone(at.Group), Topic: strings.Clone(at.Topic), Queue: at.Queue}
}
