// Package diskshares keeps one topic, group or account from filling the disk for the others.
//
// Nothing is refused until the last twentieth of the space. Within that, the more a holder
// has of the retained log, the earlier it is refused: see mayGrow.
//
// Invariants:
//   - It only refuses new writes. No message is dropped to make room.
//   - What each holder has is in the replicated state, so a new leader goes on from there.
//   - While space is plentiful, Check is one atomic read.
package diskshares

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	interval = 100 * time.Millisecond
	// A sender that has all of the log must leave one part in firstShare free. An account's
	// other topics, and a topic's other accounts, go on until one part in lastShare.
	firstShare, lastShare = 20, 32
	// consumerShare is the part of the space up to which consumers are not refused here, so that they can drain a full disk.
	consumerShare = 100
	// A holder's bytes are logged once they reach one part in stepShare of the space, within these
	// bounds. That is what a change of leader can forget.
	stepShare, leastStep, largestStep = 4096, 64 << 10, 16 << 20
	// inFlight is more than can be accepted and not yet charged.
	inFlight = 64 << 20
	// maxUnlogged bounds the holders that are remembered with less than a step.
	maxUnlogged = 16384
)

// kinds is the kinds of holder that one kind of write is charged to. They are stored, and shown in refusals.
type kinds struct{ subject, account string }

var (
	sends      = &kinds{"topic", "account"}
	retries    = &kinds{"the retries of group", "the retries of account"}
	heartbeats = &kinds{"the heartbeats of group", "the heartbeats of account"}
	rewinds    = &kinds{"the offset commits of group", "the offset commits of account"}
	locks      = &kinds{"the queue locks of group", "the queue locks of account"}
)

// Payer is who is charged for a write: a topic or a group, and an account unless that is empty.
type Payer struct {
	kinds            *kinds
	subject, account string
}

// OfMessage returns the payer for a message that an account stores in a topic.
func OfMessage(account, topic string) Payer {
	if group, isCopy := message.GroupOfCopies(topic); isCopy {
		return Payer{retries, group, account}
	}
	return Payer{sends, topic, account}
}

// OfHeartbeat returns the payer for a change to a group's members.
func OfHeartbeat(account, group string) Payer { return Payer{heartbeats, group, account} }

// OfRewind returns the payer for a commit that moves an offset back, or out of its queue. Any
// other commit is free: the messages bound how many there can be, and consumers need them to drain.
func OfRewind(account, group string) Payer { return Payer{rewinds, group, account} }

// OfLocks returns the payer for a request for locks that is not a timely renewal.
func OfLocks(account, group string) Payer { return Payer{locks, group, account} }

func (p Payer) holders() (subject, account fsm.DiskUser) {
	return fsm.DiskUser{Kind: p.kinds.subject, Name: p.subject}, fsm.DiskUser{Kind: p.kinds.account, Name: p.account}
}

// Shares keeps the accounts of the disk during one leadership.
type Shares struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	logger  hclog.Logger
	// plentiful says that nobody can be refused before slack is used up.
	plentiful atomic.Bool

	mu       sync.Mutex
	slack    int64
	unlogged map[fsm.DiskUser]*int64
	// refused is the last payer that was, until it may write again.
	refused *Payer
}

// New returns the Shares of a leadership. The caller must call Run.
func New(lead *raftlog.Leadership, replica *fsm.Replica, logger hclog.Logger) *Shares {
	return &Shares{lead: lead, replica: replica, logger: logger, unlogged: map[fsm.DiskUser]*int64{}}
}

// Check refuses a write of size bytes if the space that is left must be kept for others.
func (s *Shares) Check(payer Payer, size int) error {
	if s.plentiful.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	reason := s.objection(payer, int64(size))
	if reason == "" {
		return nil
	}
	s.refused = &Payer{payer.kinds, strings.Clone(payer.subject), payer.account}
	return message.Errorf(message.Unavailable, "%s: nothing was stored", reason)
}

// objection returns why a payer may not write, or "". The caller holds the lock.
func (s *Shares) objection(payer Payer, size int64) string {
	space := s.lead.Space()
	subject, account := payer.holders()
	// What an account has in one topic is no more than the smaller of the two holdings.
	smaller := fsm.Charge{DiskUser: subject, Bytes: s.held(subject)}
	larger := smaller
	if payer.account != "" {
		larger = fsm.Charge{DiskUser: account, Bytes: s.held(account)}
	}
	if larger.Bytes < smaller.Bytes {
		smaller, larger = larger, smaller
	}
	refuses := func(c fsm.Charge, share float64) bool {
		if payer.kinds != sends && c.Bytes < space.Total/consumerShare {
			return false
		}
		return !mayGrow(c.Bytes+size, space.Free-size, space.Total, share)
	}
	over := smaller
	switch {
	case payer.kinds == sends && space.Free <= 0:
		return "" // it is full for all, as the ledger will say
	case refuses(larger, lastShare):
		over = larger
	case !refuses(smaller, firstShare):
		return ""
	}
	return fmt.Sprintf("the disk of %s is full for %s %q, with %s on it: the last %s are kept for others", space.Disk,
		over.Kind, over.Name, humanize.IBytes(uint64(over.Bytes)), humanize.IBytes(uint64(max(space.Free, 0))))
}

// mayGrow reports whether free/total is above √(held/total)/share. So a holder of everything
// stops at one part in share, one of a hundredth at a tenth of that, and each that takes
// all it can still leaves some for the next.
func mayGrow(held, free, total int64, share float64) bool {
	return float64(free)*share > math.Sqrt(float64(min(held, total))*float64(total))
}

func (s *Shares) held(holder fsm.DiskUser) int64 {
	bytes := s.replica.Held(holder)
	if unlogged := s.unlogged[holder]; unlogged != nil {
		bytes += *unlogged
	}
	return bytes
}

// Take is Check, and then Charge unless that has refused.
func (s *Shares) Take(payer Payer, size int) error {
	err := s.Check(payer, size)
	if err == nil {
		s.Charge(payer, size)
	}
	return err
}

// Charge notes the space that a write has taken.
func (s *Shares) Charge(payer Payer, size int) {
	subject, account := payer.holders()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(subject, int64(size))
	if payer.account != "" {
		s.add(account, int64(size))
	}
	if s.slack -= int64(size); s.slack < 0 {
		s.plentiful.Store(false)
	}
}

func (s *Shares) add(holder fsm.DiskUser, size int64) {
	unlogged := s.unlogged[holder]
	if unlogged == nil {
		unlogged, holder.Name = new(int64), strings.Clone(holder.Name)
		s.unlogged[holder] = unlogged
	}
	*unlogged += size
}

// Run logs the charges, and reports refusals, until the leadership ends.
func (s *Shares) Run() {
	complaints := rate.Sometimes{Interval: time.Minute}
	housekeeping.Every(s.lead.Context(), interval, func() {
		space := s.lead.Space()
		charges, shortage := s.review(space)
		s.lead.ReportShortage(shortage)
		if shortage != "" {
			complaints.Do(func() { s.logger.Error("refusing some writes until there is room", "reason", shortage) })
		}
		if len(charges) == 0 || s.lead.Change(fsm.ChargeDisk{Position: space.End, Charges: charges}) != nil {
			return // what is not logged now is tried again
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, c := range charges {
			s.add(c.DiskUser, -c.Bytes)
		}
	})
}

// review renews the slack. It returns the charges to log, and why a payer is being refused, if one is.
func (s *Shares) review(space raftlog.Space) (charges []fsm.Charge, shortage string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slack = (space.Free-space.Total/firstShare)/2 - inFlight
	s.plentiful.Store(s.slack > 0)
	if s.refused != nil {
		if shortage = s.objection(*s.refused, leastStep); shortage == "" {
			s.refused = nil
		}
	}
	step, crowded := min(max(space.Total/stepShare, leastStep), largestStep), len(s.unlogged) > maxUnlogged
	maps.DeleteFunc(s.unlogged, func(holder fsm.DiskUser, bytes *int64) bool {
		if *bytes >= step {
			charges = append(charges, fsm.Charge{DiskUser: holder, Bytes: *bytes})
		}
		return *bytes == 0 || crowded && *bytes < leastStep
	})
	return charges, shortage
}
