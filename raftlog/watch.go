package raftlog

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"time"

	"github.com/keelmq/keelmq/internal/peer"
)

// A watch is a follower's channel to the leader. The leader sends pings, and closes
// the channel when it stops leading. The follower answers each ping with whether it is
// draining, and whether a write is waiting for room. Neither waits for a disk, as Raft's heartbeats do.
const (
	pingsPerIdle = 6
	// A follower that is silent for this many times the idle limit leaves the routes.
	followerIdleFactor = 10
)

type ping struct {
	// Applied is zero until the leader has caught up, and Base is its first retained entry.
	Applied, Base uint64
	// Time is the group's wall time, in epoch µs.
	Time int64
	// Full says that the follower gets no entries until its disk has room.
	Full bool
}

var pingSize = binary.Size(ping{})

func (g *Group) pingInterval() time.Duration { return g.opts.LeaderIdle / pingsPerIdle }

func (g *Group) serveWatch(c *peer.Conn, h *hello) {
	id := h.From.ID
	g.workers.Go(func() {
		listed := 0
		defer g.followers.change(id, h.Term, func(f *follower) { f.watches -= listed })
		defer c.Close()
		for {
			_ = c.SetReadDeadline(time.Now().Add(followerIdleFactor * g.opts.LeaderIdle)) // a dead socket fails the read too
			var pong [2]byte
			if _, err := io.ReadFull(c, pong[:]); err != nil {
				return
			}
			g.followers.change(id, h.Term, func(f *follower) {
				f.watches, f.brokerAddr, f.draining = f.watches+1-listed, h.BrokerAddr, pong[0] == 1
				f.dir, f.diskID, f.level, f.waitsForRoom = h.Dir, h.DiskID, h.Level, pong[1] == 1
			})
			listed = 1
		}
	})
	tick := time.NewTicker(g.pingInterval())
	defer tick.Stop()
	var p ping
	for v := g.View(); g.leadsIn(v, h.Term) && g.isMember(id); v = g.View() {
		if v.Leadership != nil { // before that, what it has applied is no measure
			p.Applied, p.Time = g.replica.Applied(), g.Now().UnixMicro()
		}
		p.Base, p.Full = g.log.First(), g.followers.get(id, h.Term).full()
		if binary.Write(c, be, p) != nil {
			return
		}
		select {
		case <-tick.C:
		case <-v.changed:
		}
	}
}

// followLoop watches whichever leader the library knows.
func (g *Group) followLoop() {
	for g.ctx.Err() == nil {
		v := g.View()
		var retry <-chan time.Time
		if v.leader.ID != "" && v.leader.ID != g.ownID() {
			if g.watch(v) {
				continue // it closed: only a failure to open it again means that the leader is lost
			}
			retry = time.After(g.pingInterval())
		}
		select {
		case <-v.changed:
		case <-retry:
		case <-g.ctx.Done():
		}
	}
}

// watch follows a leader for as long as that works. It reports whether the
// channel had worked and was then closed, as opposed to refused or silent.
func (g *Group) watch(v *View) (closed bool) {
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	go func() {
		_, _ = g.Await(ctx, func(now *View) bool { return now.Term != v.Term || now.leader != v.leader })
		cancel()
	}()
	dialCtx, stop := context.WithTimeout(ctx, g.opts.LeaderIdle)
	c, _, err := g.dial(dialCtx, v.leader, channelWatch, hello{Term: v.Term, BrokerAddr: g.opts.BrokerAddr, Dir: g.opts.Dir, DiskID: g.diskID})
	stop()
	missed := 0
	if err == nil {
		defer c.Close()
		defer context.AfterFunc(ctx, func() { c.Close() })()
		closed, err = g.readPings(c, &missed)
	}
	if ctx.Err() != nil && missed >= 2 { // the others noticed the silence first
		g.update(func(l *local) { l.silent = v.Term })
	}
	if ctx.Err() != nil || closed {
		return true
	}
	g.update(func(l *local) {
		l.lost = v.Term
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
			l.silent = v.Term
		}
	})
	return false
}

func (g *Group) readPings(c *link, missed *int) (closed bool, err error) {
	var goal uint64
	raw := make([]byte, pingSize)
	// Silence is counted in steps, so that a pause of this process is not the leader's.
	for heard := false; ; {
		_ = c.SetDeadline(time.Now().Add(g.pingInterval())) // a dead socket fails the read too
		err := c.ReadWhole(raw)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			*missed++
			if *missed < pingsPerIdle {
				continue
			}
			return false, err
		}
		if err != nil {
			return heard, err
		}
		var p ping
		_, _ = binary.Decode(raw, be, &p) // it has the right size
		if goal == 0 || p.Full {
			goal = p.Applied
		}
		g.leaderBase.Store(p.Base)
		if p.Time != 0 {
			g.clock.follow(time.UnixMicro(p.Time))
		}
		*missed, heard = 0, true
		draining, caughtUp := false, goal > 0 && g.replica.Applied() >= goal
		g.update(func(l *local) {
			l.lost, l.silent, draining = 0, min(l.silent, g.View().Term-1), l.draining
			l.full, l.caughtUp = p.Full, !p.Full && (l.caughtUp || caughtUp)
		})
		_ = c.SetDeadline(time.Time{})
		if _, err := c.Write([]byte{flag(draining), flag(g.reserve.Waiting())}); err != nil {
			return true, err
		}
	}
}
