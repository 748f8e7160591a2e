package raftlog

import (
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/pause"
)

const (
	// maxClockSkew is how far a clock may be from the group's before it counts as wrong.
	maxClockSkew = time.Second
	// sameTime is how far apart two clocks may be and still count as one.
	sameTime = 2 * time.Millisecond
	// maxDoubt bounds the benefit of the doubt that this node's clock gets from a reading
	// that was slow. Otherwise a wrong clock could count twice.
	maxDoubt = 250 * time.Millisecond
)

// reading is what another node's wall clock showed at some moment between two of
// this node's monotonic times.
type reading struct {
	shown           time.Time
	asked, answered time.Time
}

// earliest and latest bound what that clock shows at the monotonic time now.
func (r reading) earliest(now time.Time) time.Time { return r.shown.Add(now.Sub(r.answered)) }
func (r reading) latest(now time.Time) time.Time   { return r.shown.Add(now.Sub(r.asked)) }

// isSlow reports whether estimate would take part of the wait for this reading for skew.
func (r reading) isSlow() bool { return r.answered.Sub(r.asked) > maxDoubt }

// addsNothingTo reports whether r is only a vaguer form of an earlier reading, as
// when its answer waited for a disk or a frozen process.
func (r reading) addsNothingTo(earlier reading) bool {
	now := r.answered
	covered := earlier.latest(now)
	if r.isSlow() { // it must contradict the earlier one to count
		covered = earlier.earliest(now)
	}
	return r.earliest(now).Before(earlier.earliest(now)) && r.latest(now).After(covered)
}

// estimate returns own unless the reading shows that the two clocks differ. So
// the network's delay is never taken for skew.
func (r reading) estimate(own, now time.Time) time.Time {
	earliest := r.earliest(now)
	onTheWay := min(r.answered.Sub(r.asked), maxDoubt)
	standsStill := own.Equal(r.shown)
	if offset := own.Sub(earliest); standsStill || -sameTime < offset && offset < onTheWay+sameTime {
		return own
	}
	return earliest
}

// wallClock is the group's wall time: the median of the voters' clocks. A leader
// works it out from their reports, and a follower has it from the leader.
type wallClock struct {
	own  func() time.Time
	self func() raft.ServerID

	mu sync.Mutex
	// readings is the other members' clocks, while this node leads term.
	term     uint64
	readings map[raft.ServerID]reading
	// voters is the other voters, and majority counts this node too. It is zero on a follower.
	voters   []raft.ServerID
	majority int
	// agreed is the last time that is known to have been the group's.
	agreed reading
}

// Now returns the group's wall time, which one wrong clock cannot move.
func (g *Group) Now() time.Time { return g.clock.now() }

func (c *wallClock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, own := time.Now(), c.own().Round(0)
	times := append(make([]time.Time, 0, maxMembers), own)
	for _, id := range c.voters {
		if r, reported := c.readings[id]; reported {
			times = append(times, r.estimate(own, now))
		}
	}
	if c.majority == 0 || len(times) < c.majority {
		if c.agreed.shown.IsZero() {
			return own
		}
		return c.agreed.estimate(own, now)
	}
	median := c.median(times, now)
	c.agreed = reading{median, now, now}
	return median
}

// median copes with voters that have not reported, which leave several candidates.
// It takes the earliest, so that nothing is early, unless time would then run backwards.
func (c *wallClock) median(times []time.Time, now time.Time) time.Time {
	slices.SortFunc(times, time.Time.Compare)
	candidates := times[len(times)-c.majority : c.majority]
	if c.agreed.shown.IsZero() {
		return candidates[0]
	}
	known, latest := c.agreed.earliest(now), candidates[len(candidates)-1]
	for _, t := range candidates {
		switch behind := known.Sub(t); {
		case behind < sameTime:
			return t
		case behind < maxClockSkew && known.Before(latest):
			return known // a right clock may be a little behind, and the next may be far ahead
		}
	}
	return latest
}

// lead says who votes beside this node, which leads.
func (c *wallClock) lead(others []raft.ServerID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.voters, c.majority = others, (len(others)+1)/2+1
}

// follow takes the group's time from a leader, or from the log.
func (c *wallClock) follow(shown time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.agreed, c.majority, c.readings = reading{shown, now, now}, 0, nil
}

// note keeps a member's report to the leader of a term.
func (c *wallClock) note(id raft.ServerID, term uint64, r reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if term > c.term || c.readings == nil {
		c.term, c.readings = term, map[raft.ServerID]reading{}
	}
	earlier, known := c.readings[id]
	if !known && r.isSlow() { // it must then contradict the group's time to count
		earlier, known = c.agreed, !c.agreed.shown.IsZero()
	}
	if term == c.term && (!known || !r.addsNothingTo(earlier)) {
		c.readings[id] = r
	}
}

// skew returns how far a member's clock is ahead of the group's, or zero if it has not reported.
func (c *wallClock) skew(id raft.ServerID) time.Duration {
	group := c.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, reported := c.readings[id]; reported {
		return r.estimate(group, time.Now()).Sub(group)
	}
	return 0
}

// skewOf is skew for any member, this one included. Only a leader knows it.
func (c *wallClock) skewOf(id raft.ServerID) time.Duration {
	if id == c.self() {
		return c.own().Round(0).Sub(c.now()).Truncate(10 * time.Millisecond)
	}
	return c.skew(id).Truncate(10 * time.Millisecond)
}

// skewLog has the members whose clocks were wrong at the last look.
type skewLog map[raft.ServerID]bool

// note logs a member whose clock leaves the group's time, or returns to it.
func (wrong skewLog) note(logger hclog.Logger, id raft.ServerID, skew time.Duration) {
	isWrong := skew.Abs() > maxClockSkew
	switch {
	case isWrong == wrong[id]:
	case isWrong:
		logger.Warn("a member's clock is skewed: the group uses its voters' median", "member", nameOf(id), "ahead by", skew)
	default:
		logger.Info("a member's clock is right again", "member", nameOf(id))
	}
	wrong[id] = isWrong
}

// watchClocks keeps the clock's voters up to date, and logs skew.
func (l *Leadership) watchClocks() {
	g, wrong := l.group, skewLog{}
	for pause.For(l.ctx, g.opts.LeaderIdle) {
		g.clock.lead(g.config.otherVoters())
		for _, member := range g.config.members() {
			wrong.note(g.logger, member.ID, g.clock.skewOf(member.ID))
		}
	}
}
