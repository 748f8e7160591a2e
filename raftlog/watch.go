package raftlog

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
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

// detector is the failure detector: both ends of the watches. It only reports, to the
// viewer and to the leader's table of followers, and never changes the term or the log.
type detector struct {
	life       *lifetime
	brokerAddr string
	grpcAddr   string
	dir        string
	clock      *wallClock
	config     *configuration
	dialer     *dialer
	diskID     string
	followers  *followers
	log        *store.Store
	replica    *fsm.Replica
	reserve    *store.Reserve
	self       *ownIdentity
	timing     timing
	views      *viewer

	// leaderBase is the first entry that the leader last said it retains.
	leaderBase atomic.Uint64
}

func (d *detector) serveWatch(c *peer.Conn, h *hello) {
	id := h.From.ID
	d.life.workers.Go(func() {
		listed := 0
		defer d.followers.change(id, h.Term, func(f *follower) { f.watches -= listed })
		defer c.Close()
		for {
			_ = c.SetReadDeadline(time.Now().Add(followerIdleFactor * d.timing.leaderIdle)) // a dead socket fails the read too
			var pong [2]byte
			if _, err := io.ReadFull(c, pong[:]); err != nil {
				return
			}
			d.followers.change(id, h.Term, func(f *follower) {
				f.watches, f.brokerAddr, f.grpcAddr, f.draining = f.watches+1-listed, h.BrokerAddr, h.GRPCAddr, pong[0] == 1
				f.dir, f.diskID, f.level, f.waitsForRoom = h.Dir, h.DiskID, h.Level, pong[1] == 1
			})
			listed = 1
		}
	})
	tick := time.NewTicker(d.timing.pingInterval())
	defer tick.Stop()
	var p ping
	for v := d.views.current(); d.views.leadsIn(v, h.Term) && d.config.isMember(id); v = d.views.current() {
		if v.Leadership != nil { // before that, what it has applied is no measure
			p.Applied, p.Time = d.replica.Applied(), d.clock.now().UnixMicro()
		}
		p.Base, p.Full = d.log.First(), d.followers.get(id, h.Term).full()
		if err := binary.Write(c, be, p); err != nil {
			return
		}
		select {
		case <-tick.C:
		case <-v.changed:
		}
	}
}

// run watches whichever leader the library knows.
func (d *detector) run() {
	for d.life.ctx.Err() == nil {
		v := d.views.current()
		var retry <-chan time.Time
		if v.leader.ID != "" && v.leader.ID != d.self.id() {
			closed := d.watch(v)
			if closed {
				continue // it closed: only a failure to open it again means that the leader is lost
			}
			retry = time.After(d.timing.pingInterval())
		}
		select {
		case <-v.changed:
		case <-retry:
		case <-d.life.ctx.Done():
		}
	}
}

// watch follows a leader for as long as that works. It reports whether the
// channel had worked and was then closed, as opposed to refused or silent.
func (d *detector) watch(v *View) (closed bool) {
	ctx, cancel := context.WithCancel(d.life.ctx)
	defer cancel()
	go func() {
		_, _ = d.views.await(ctx, func(now *View) bool { return now.Term != v.Term || now.leader != v.leader })
		cancel()
	}()
	dialCtx, stop := context.WithTimeout(ctx, d.timing.leaderIdle+d.timing.travelTo(v.leader.ID))
	c, _, err := d.dialer.dial(dialCtx, v.leader, channelWatch, hello{Term: v.Term, BrokerAddr: d.brokerAddr, GRPCAddr: d.grpcAddr, Dir: d.dir, DiskID: d.diskID})
	stop()
	missed := 0
	if err == nil {
		defer c.Close()
		defer context.AfterFunc(ctx, func() { c.Close() })()
		closed, err = d.readPings(c, &missed)
	}
	if ctx.Err() != nil && missed >= 2 { // the others noticed the silence first
		d.views.update(func(l *local) { l.silent = v.Term })
	}
	if ctx.Err() != nil || closed {
		return true
	}
	d.views.update(func(l *local) {
		l.lost = v.Term
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
			l.silent = v.Term
		}
	})
	return false
}

func (d *detector) readPings(c *link, missed *int) (closed bool, err error) {
	var goal uint64
	raw := make([]byte, pingSize)
	// Silence is counted in steps, so that a pause of this process is not the leader's.
	for heard := false; ; {
		_ = c.SetDeadline(time.Now().Add(d.timing.pingInterval())) // a dead socket fails the read too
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
		d.leaderBase.Store(p.Base)
		if p.Time != 0 {
			d.clock.follow(time.UnixMicro(p.Time))
		}
		*missed, heard = 0, true
		draining, caughtUp := false, goal > 0 && d.replica.Applied() >= goal
		d.views.update(func(l *local) {
			l.lost, l.silent, draining = 0, min(l.silent, d.views.current().Term-1), l.draining
			l.full, l.caughtUp = p.Full, !p.Full && (l.caughtUp || caughtUp)
		})
		_ = c.SetDeadline(time.Time{})
		if _, err := c.Write([]byte{flag(draining), flag(d.reserve.Waiting())}); err != nil {
			return true, err
		}
	}
}
