// Package producing stores what clients send: single messages, batches, replies to requests,
// the retries of failed messages, and dead letters that an operator gives back.
//
// A send starts at Producing.Send, in send.go.
//
// Invariants:
//   - A Receipt follows the commit. A refusal means that nothing was stored.
//   - What is accepted can be read by every client, and can later be sent back for a retry.
//   - A batch is stored whole or not at all, in one queue.
package producing

import (
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/namespaces"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// Region is the region of every broker. Clients need one to trace a message.
const Region = "DefaultRegion"

// Options is what Producing needs of the broker's settings, and its neighbours.
type Options struct {
	ClusterName string
	// MaxMessageSize bounds a send's body, in bytes.
	MaxMessageSize                     int64
	AutoCreateTopics, AutoCreateGroups bool
	// Now is the group's wall time.
	Now func() time.Time
	// ByPosition reads a message, if who may have it.
	ByPosition func(who access.Principal, position int64) (message.Record, error)

	Memory     *Memory
	Disk       *diskshares.Shares
	Topics     *topics.Topics
	Groups     *groups.Groups
	Namespaces *namespaces.Owners
	Pending    *pending.Pending
	Timers     *timers.Timers
	Traffic    *traffic.Counters
}

// Producing stores messages during one leadership.
type Producing struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	opts    Options
	// brokerProperties is added to every message.
	brokerProperties message.Properties
	// redriving lets one request at a time move dead letters.
	redriving sync.Mutex
}

// New returns the Producing of a leadership.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Producing {
	properties := message.Properties("").With(message.PropertyCluster, opts.ClusterName).With(message.PropertyRegion, Region)
	return &Producing{lead: lead, replica: replica, opts: opts, brokerProperties: properties}
}

// Memory bounds what sends take while they are checked and committed. It outlasts a leadership.
type Memory struct {
	// batches is for the large batches that are not committed yet. maxBatch is the largest.
	batches  *semaphore.Weighted
	maxBatch int64
	// decoders is for checking compressed bodies.
	decoders *semaphore.Weighted
}

// NewMemory returns a node's Memory.
func NewMemory(plan admission.Plan) *Memory {
	return &Memory{batches: semaphore.NewWeighted(plan.Batches), maxBatch: plan.MaxBatch, decoders: semaphore.NewWeighted(plan.Decoders)}
}

func illegal(format string, args ...any) error {
	return message.Errorf(message.Illegal, format, args...)
}
