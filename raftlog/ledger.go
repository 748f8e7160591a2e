package raftlog

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/message"
)

const (
	ledgerInterval = 50 * time.Millisecond
	// handoverGain is how much more room the others must have for a leader to hand over.
	handoverGain = 2 << 20
)

// ledger admits every command to the log, by its priority and the space on a
// majority's disks. It is under the leadership's lock.
type ledger struct {
	// allowed is, by priority, how much may be accepted until the disks are next looked at.
	allowed [fsm.Priorities]int64
	// fullest is, by priority, the disk that sets that limit.
	fullest [fsm.Priorities]fullDisk
	// accepted counts since that look, and uncommitted all that is accepted and not yet answered.
	accepted, uncommitted int64
	refused               error
	// forSends is what that look found for all new messages, and shortage is from ReportShortage.
	forSends int64
	shortage string
	// low asks for the next look early.
	low chan struct{}
}

// admit counts commands that will take this much space, or says why they may not be written.
func (d *ledger) admit(commands fsm.Commands, space int64) error {
	if space == 0 {
		return nil
	}
	if d.accepted+space > d.allowed[fsm.NewMessages]/2 { // so with plenty of room no record is decoded
		priority := commands.Priority()
		if d.allowed[priority] > 0 && d.accepted > 0 {
			signal(d.low)
		}
		if d.accepted+space > d.allowed[priority] {
			d.refused = d.fullest[priority].refusal()
			return d.refused
		}
	}
	d.accepted += space
	d.uncommitted += space
	return nil
}

// CheckRoom refuses work that frees space, if what it must write first does not fit.
func (l *Leadership) CheckRoom(size int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if size > l.headroom[fsm.Freeing] {
		return l.ledger.fullest[fsm.Freeing].refusal()
	}
	return nil
}

// diskFull returns why sends are being refused, or "" if they are not.
func (l *Leadership) diskFull() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	const lastScraps = 64 << 10 // too little for the sends that come, so it may never be used up
	if l.headroom[fsm.NewMessages] > lastScraps {
		return l.ledger.shortage
	}
	return l.ledger.fullest[fsm.NewMessages].String()
}

// ReportShortage has the status say why some writers are refused for want of space, until it is called with "".
func (l *Leadership) ReportShortage(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ledger.shortage = reason
}

// Space is the room for new messages on a majority's disks.
type Space struct {
	// Free is what is left, and Total adds the retained log.
	Free, Total int64
	// End is the position at which the log ends.
	End int64
	// Disk names the member and the folder that set the limit.
	Disk string
}

// Space counts all that has been accepted as written.
func (l *Leadership) Space() Space {
	base, _ := l.group.replica.SegmentStarts()
	last := l.group.log.Last()
	l.mu.Lock()
	free, disk := l.ledger.forSends-l.ledger.accepted, l.ledger.fullest[fsm.NewMessages]
	l.mu.Unlock()
	return Space{Free: free, Total: max(free, 0) + last.End() - base, End: last.End(), Disk: disk.name()}
}

// fullDisk names a disk in a refusal.
type fullDisk struct {
	id   raft.ServerID
	dir  string
	free int64
}

func (d fullDisk) name() string { return nameOf(d.id) + ":" + d.dir }

func (d fullDisk) String() string {
	return fmt.Sprintf("the disk of %s is full (%s free, which is kept for work under way)", d.name(), humanize.IBytes(uint64(max(d.free, 0))))
}

func (d fullDisk) refusal() error {
	return message.Errorf(message.Unavailable, "%s: nothing was stored", d)
}

// account is a voter's disk, as it will be once it has all of the leader's log.
type account struct {
	fullDisk
	headroom [fsm.Priorities]int64
	// full says that the voter takes no entries.
	full bool
}

// accounts returns this node's, and then those of the voters that answer.
func (l *Leadership) accounts() []account {
	g := l.group
	owed, last := g.replica.Liabilities(), g.log.Last()
	l.segments.resize(g.opts.SegmentSize, owed)
	m := disk.MarginsFor(g.opts.SegmentSize, owed, last)
	base, _ := g.replica.SegmentStarts()

	own := g.meter.Measure(m.Floor())
	ids, sharers := g.config.otherVoters(), map[string]int64{g.diskID: 1}
	for _, id := range ids {
		sharers[g.followers.get(id, l.term).diskID]++
	}
	sharers[""] = 1 // not known yet
	accounts := []account{{fullDisk{g.self.id(), g.opts.Dir, own.Free}, m.Times(sharers[g.diskID]).Headroom(own), false}}
	for _, id := range ids {
		f := g.followers.get(id, l.term)
		d := f.disk
		switch {
		case f.phase == PhaseUnreachable && !f.full():
			continue
		case f.reported:
			d.Free -= max(last.End()-max(d.LogEnd, base), 0)
		default:
			d = own // its first answer is on the way, and a new leader must not refuse meanwhile
		}
		accounts = append(accounts, account{fullDisk{id, f.dir, d.Free}, m.Times(sharers[f.diskID]).Headroom(d), f.full()})
	}
	return accounts
}

// tightest returns the fullest disk among the roomiest that make a majority.
func tightest(accounts []account, majority int, priority fsm.Priority) account {
	byRoom := slices.SortedStableFunc(slices.Values(accounts), func(a, b account) int { return cmp.Compare(b.headroom[priority], a.headroom[priority]) })
	return byRoom[min(majority, len(byRoom))-1]
}

// balance looks at the disks and renews the ledger. It returns a member that should
// lead in place of this node, if this one's disk is full and a majority's are not.
func (l *Leadership) balance() (successor string) {
	// What commits during the look may not show on the disks yet, so it is read before.
	l.mu.Lock()
	before := l.ledger
	l.mu.Unlock()
	accounts, members := l.accounts(), int64(len(l.group.config.members()))
	own, majority := accounts[0], len(l.group.config.voters())/2+1

	l.mu.Lock()
	defer l.mu.Unlock()
	for priority := range fsm.Priorities {
		limit, by := tightest(accounts, majority, priority), priority
		if room := limit.headroom[priority]; own.headroom[priority] <= 0 && room > handoverGain {
			successor = cmp.Or(successor, nameOf(tightest(accounts, 1, priority).id))
		}
		// The leader must write everything too, but may use its reserve until it has handed over.
		if last := max(priority, fsm.Progress); own.headroom[last] < limit.headroom[priority] {
			limit, by = own, last
		}
		l.headroom[priority] = limit.headroom[by]
		if priority != fsm.Releases && priority != fsm.Freeing { // whose room was set aside, and whose writes may be large
			limit.headroom[by] /= members // they may share a disk without knowing it
		}
		l.ledger.allowed[priority] = limit.headroom[by] - before.uncommitted
		l.ledger.fullest[priority] = limit.fullDisk
	}
	l.ledger.accepted -= before.accepted
	l.noteBlockage(accounts, majority)
	l.ledger.forSends = l.headroom[fsm.NewMessages] - before.uncommitted
	return successor
}

// noteBlockage deals with full voters without whom nothing can commit. They keep the
// leadership alive by their heartbeats, so reads go on, and must not wait for writes.
// The caller holds the lock.
func (l *Leadership) noteBlockage(accounts []account, majority int) {
	full := slices.DeleteFunc(slices.Clone(accounts), func(a account) bool { return !a.full })
	l.blocked = len(full) > 0 && len(accounts)-len(full) < majority
	if !l.blocked {
		return
	}
	for priority := range fsm.Priorities {
		l.headroom[priority], l.ledger.allowed[priority], l.ledger.fullest[priority] = 0, 0, full[0].fullDisk
	}
	for _, b := range l.waiting {
		if !b.empty() {
			go l.finish(b, nil, full[0].refusal())
		}
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(b *batch) bool { return !b.empty() })
	l.work.Signal()
	l.room.Broadcast()
}

// keepLedger runs for as long as the leadership lasts.
func (l *Leadership) keepLedger() {
	g := l.group
	refusing, handingOver := rate.Sometimes{Interval: time.Minute}, rate.Sometimes{Interval: time.Second}
	for l.ctx.Err() == nil {
		successor := l.balance()
		if successor != "" {
			handingOver.Do(func() {
				g.logger.Warn("this node's disk is full: handing the leadership over", "to", successor)
				go l.Transfer(successor) //nolint:errcheck // the next look finds the disk still full, and tries again
			})
		}
		l.mu.Lock()
		refused := l.ledger.refused
		l.ledger.refused = nil
		l.mu.Unlock()
		if refused != nil {
			refusing.Do(func() { g.logger.Error("refusing writes until there is room", "reason", refused) })
		}
		select {
		case <-time.After(pause.ToTick(ledgerInterval)):
		case <-l.ledger.low:
			pause.For(l.ctx, time.Millisecond) // it may stay low
		case <-l.ctx.Done():
		}
	}
}
