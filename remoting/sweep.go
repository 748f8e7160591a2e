package remoting

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"
)

const (
	// A Budget looks at its connections at every tick while memory is short, and
	// otherwise at every tenth. Time is counted in ticks, so a pause of this
	// process closes nothing.
	sweepTick = 100 * time.Millisecond
	calmTicks = 10
	// leastProgress is how much more of a frame must arrive for it not to be stalled.
	leastProgress = 64 << 10
	// peerPatience multiplies Limits.Stall for a node, which may itself be waiting for
	// memory, and knows better which of its clients is at fault.
	peerPatience = 4
)

// Cause is the limit for which a connection was closed.
type Cause string

// The causes of an Eviction.
const (
	CauseIdle      Cause = "idle"
	CauseSlowFrame Cause = "slow_frame"
	CauseUnread    Cause = "unread_replies"
)

// Eviction is the error of a connection that its Budget closed.
type Eviction struct {
	Cause  Cause
	detail string
}

func (e *Eviction) Error() string { return e.detail }

// sighting is what the sweep remembers of a connection.
type sighting struct {
	received, writes int64
	backlog          int
	// frame is where in the stream the unfinished frame starts, counted from 1, and
	// mark how much had been received when it last made progress.
	frame, mark int64

	idle, frameAge, frameStall, writeStall time.Duration
}

// offender is a connection that holds memory which others wait for.
type offender struct {
	*account
	stalled time.Duration
	holds   int64
	cause   Cause
}

// shortage is which memory is short.
type shortage struct{ clients, peers, unsent bool }

// Run enforces the limits until stop is closed.
func (b *Budget) Run(stop <-chan struct{}) {
	tick := time.NewTicker(sweepTick)
	defer tick.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case <-tick.C:
		case <-stop:
			return
		}
		if short := (shortage{b.clients.short(), b.peers.short(), b.congested()}); short != (shortage{}) || ticks == calmTicks {
			b.sweep(time.Duration(ticks)*sweepTick, short)
			ticks = 0
		}
	}
}

func (b *Budget) sweep(elapsed time.Duration, short shortage) {
	b.mu.Lock()
	accounts := slices.AppendSeq(make([]*account, 0, len(b.accounts)), maps.Keys(b.accounts))
	b.mu.Unlock()
	var offenders []offender
	for _, a := range accounts {
		if o := a.inspect(elapsed, short); o.cause != "" {
			offenders = append(offenders, o)
		}
	}
	slices.SortFunc(offenders, func(a, b offender) int {
		return cmp.Or(cmp.Compare(b.stalled, a.stalled), cmp.Compare(b.holds, a.holds))
	})
	var freed int64
	for _, o := range offenders {
		if freed >= int64(b.limits.Bytes/2) {
			break
		}
		freed += o.holds
		what := "its frame"
		if o.cause == CauseUnread {
			what = "its reading of replies"
		}
		o.evict(o.cause, "%s stalled for %v, holding %d bytes while memory was short", what, o.stalled, o.holds)
	}
}

// inspect enforces the limits of time, and takes back what the connection does not use.
func (a *account) inspect(elapsed time.Duration, short shortage) offender {
	limits, s := &a.budget.limits, &a.seen
	received, chunk, have, need := a.received.Load(), a.chunk.Load(), a.have.Load(), a.need.Load()
	writes, backlog, buffered := a.conn.restIfAt(s.writes)
	if need > 0 && need <= freeChunk && chunk > 2*minChunk && received-s.received < chunk/4 {
		a.nudge()
	}
	s.idle = extend(s.idle, elapsed, received == s.received && writes == s.writes)
	s.writeStall = extend(s.writeStall, elapsed, s.backlog > 0 && writes == s.writes)
	s.received, s.writes, s.backlog = received, writes, backlog
	// Only the time spent waiting for the socket is the sender's fault.
	midFrame := need > 0 && have > 0
	if frame := received - have + 1; midFrame && frame != s.frame {
		s.frame, s.mark, s.frameAge, s.frameStall = frame, received, 0, 0
	} else if midFrame {
		s.frameAge += elapsed
		if s.frameStall = extend(s.frameStall, elapsed, received-s.mark < leastProgress); s.frameStall == 0 {
			s.mark = received
		}
	}

	stall, poolShort := limits.Stall, short.clients
	if a.isPeer() {
		stall, poolShort = stall*peerPatience, short.peers
	}
	inTheWay := poolShort && chunk > freeChunk
	switch {
	case s.idle >= limits.Idle && !a.isPeer():
		a.evict(CauseIdle, "it was idle for %v", limits.Idle)
	case midFrame && s.frameAge >= limits.Frame:
		a.evict(CauseSlowFrame, "a frame was still unfinished after %v", limits.Frame)
	case midFrame && s.frameStall >= stall && need > freeChunk && inTheWay:
		return offender{a, s.frameStall, need, CauseSlowFrame}
	case s.writeStall >= stall && (short.unsent || short.peers || inTheWay): // a relayed reply waits in the peers' pool
		return offender{a, s.writeStall, chunk + int64(buffered), CauseUnread}
	}
	return offender{}
}

// extend returns how long a condition has now held.
func extend(sofar, elapsed time.Duration, holds bool) time.Duration {
	if holds {
		return sofar + elapsed
	}
	return 0
}

func (a *account) evict(cause Cause, format string, args ...any) {
	socket := a.conn.socket
	if secured, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = secured.NetConn()
	}
	if tcp, ok := socket.(*net.TCPConn); ok && cause == CauseUnread {
		_ = tcp.SetLinger(0) // or the kernel keeps what is unread, for minutes
	}
	go a.conn.fail(&Eviction{cause, fmt.Sprintf(format, args...)}) // closing TLS writes, and may block
}
