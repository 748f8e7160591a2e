// Package pending looks after the messages that are stored but not yet in a queue: timers and
// the half messages of transactions. Packages timers and transactions decide when each leaves.
//
// Invariants:
//   - The topics share one limit of memory, so that no topic can take all of it.
//   - A pending message leaves only by a command in the log. Commit ignores a second one,
//     so any leader may repeat it.
//   - A message that cannot be read stays pending and holds up no other. It counts as lost
//     only once every member is known to have no whole copy.
//   - Long walks use a snapshot, so Commit goes on meanwhile.
package pending

import (
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// PeerCopy asks the other members for a whole copy of the bytes at a location. Without
// one, askedAll says that every member is known to have none.
type PeerCopy func(location fsm.Location, isWhole func([]byte) bool) (whole []byte, askedAll bool)

// Options is what Pending needs of the broker's settings.
type Options struct {
	// Memory bounds what all pending messages take.
	Memory int64
	Disk   *diskshares.Shares
	Logger hclog.Logger
}

// Pending manages the pending messages during one leadership.
type Pending struct {
	lead       *raftlog.Leadership
	replica    *fsm.Replica
	peerCopy   PeerCopy
	opts       Options
	unreadable unreadable
	// damageReports thins out the log lines about messages that cannot be read.
	damageReports rate.Sometimes
}

// New returns the Pending of a leadership. It submits this leader's limit, so that the
// limit precedes every send. The caller must run Tidy and Adopt.
func New(lead *raftlog.Leadership, replica *fsm.Replica, peerCopy PeerCopy, opts Options) *Pending {
	p := &Pending{lead: lead, replica: replica, peerCopy: peerCopy, opts: opts, damageReports: rate.Sometimes{First: 100, Interval: time.Second}}
	p.submitLimit()
	return p
}

// Release adds the command that enqueues a pending record, at once or when it is due. If
// its topic has since been given fewer queues, it goes to one that is still read.
func (p *Pending) Release(c fsm.Commands, record *message.Record, h fsm.Handle, due int64) fsm.Commands {
	if settings, _ := p.replica.Topic(record.Topic); settings.ReadQueues > 0 {
		record.QueueID %= settings.ReadQueues
	}
	return c.Release(record, h, due)
}
