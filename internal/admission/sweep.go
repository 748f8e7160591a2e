package admission

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/pause"
)

const (
	// The sweep looks at the connections at every tick while memory is short, and
	// otherwise at every tenth. Time is counted in ticks, so a pause of this
	// process closes nothing.
	sweepTick = 100 * time.Millisecond
	calmTicks = 10
	// leastProgress is how much more of a frame must arrive for it not to be stalled.
	leastProgress = 64 << 10
	// restingChunk is the largest that a quiet connection keeps.
	restingChunk = 4 << 10
	// peerPatience multiplies timeouts.stall for a node, which may itself be waiting for
	// memory, and knows better which of its clients is at fault.
	peerPatience = 4
)

// Eviction is the error of a connection that the sweep closed.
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
	*Meter
	stalled time.Duration
	holds   int64
	cause   Cause
}

// shortage is which memory is short.
type shortage struct{ clients, peers, unsent bool }

// Run enforces the limits until stop is closed.
func (c *Connections) Run(stop <-chan struct{}) {
	for ticks := 1; ; ticks++ {
		select {
		case <-time.After(pause.ToTick(sweepTick)):
		case <-stop:
			return
		}
		if excess := c.overall.divide(); excess > 0 {
			c.shed(excess)
		}
		if short := (shortage{c.clients.hasWaiters(), c.peers.hasWaiters(), c.unsent.Exceeded()}); short != (shortage{}) || ticks == calmTicks {
			c.sweep(time.Duration(ticks)*sweepTick, short)
			ticks = 0
		}
	}
}

func (c *Connections) all() []*Meter {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.AppendSeq(make([]*Meter, 0, len(c.meters)), maps.Keys(c.meters))
}

// shed closes the connections that have been idle for longest, until they give up that much memory.
func (c *Connections) shed(excess int64) {
	meters := c.all()
	slices.SortFunc(meters, func(a, b *Meter) int { return cmp.Compare(b.seen.idle, a.seen.idle) })
	for _, m := range meters {
		if excess <= 0 {
			return
		}
		excess -= m.charged.Load()
		m.evict(CauseTooMany, "the node is out of memory, and it was idle for %v", m.seen.idle)
	}
}

func (c *Connections) sweep(elapsed time.Duration, short shortage) {
	var offenders []offender
	for _, m := range c.all() {
		o := m.inspect(elapsed, short)
		if o.cause != "" {
			offenders = append(offenders, o)
		}
	}
	slices.SortFunc(offenders, func(a, b offender) int {
		return cmp.Or(cmp.Compare(b.stalled, a.stalled), cmp.Compare(b.holds, a.holds))
	})
	var freed int64
	for _, o := range offenders {
		if freed >= c.unsent.limit.Load()/2 {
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
func (m *Meter) inspect(elapsed time.Duration, short shortage) offender {
	limits, s := &m.node.timeouts, &m.seen
	received, chunk, have, need := m.received.Load(), m.chunk.Load(), m.have.Load(), m.need.Load()
	writes, backlog, buffered := m.conn.RestWriter(s.writes)
	if need > 0 && need <= freeChunk && chunk > restingChunk && received-s.received < chunk/4 {
		m.nudge()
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
		s.frameStall = extend(s.frameStall, elapsed, received-s.mark < leastProgress)
		if s.frameStall == 0 {
			s.mark = received
		}
	}

	stall, framesShort := limits.stall, short.clients
	if m.isPeer() {
		stall, framesShort = stall*peerPatience, short.peers
	}
	inTheWay := framesShort && chunk > freeChunk
	switch {
	case s.idle >= limits.idle && !m.isPeer():
		m.evict(CauseIdle, "it was idle for %v", limits.idle)
	case midFrame && s.frameAge >= limits.frame:
		m.evict(CauseSlowFrame, "a frame was still unfinished after %v", limits.frame)
	case midFrame && s.frameStall >= stall && need > freeChunk && inTheWay:
		return offender{m, s.frameStall, need, CauseSlowFrame}
	case s.writeStall >= stall && (short.unsent || short.peers || inTheWay): // a relayed reply waits in the peers' memory
		return offender{m, s.writeStall, chunk + int64(buffered), CauseUnread}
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

func (m *Meter) evict(cause Cause, format string, args ...any) {
	socket := m.socket
	if secured, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = secured.NetConn()
	}
	if tcp, ok := socket.(*net.TCPConn); ok && cause == CauseUnread {
		_ = tcp.SetLinger(0) // or the kernel keeps what is unread, for minutes
	}
	go m.conn.Abort(&Eviction{cause, fmt.Sprintf(format, args...)}) // closing TLS writes, and may block
}
