package raftlog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/peer"
)

// A pulse is a standing channel from each member to each other, whoever leads. The caller
// sends a byte that says whether it is ready, and times the echo. Neither side waits for
// a disk or shares the connection, so the time is the network's.
const (
	pulseInterval = 200 * time.Millisecond
	// A round trip is the least of this many samples, since load only ever adds to one.
	pulseSamples = 5
)

// pulses is what the pulses have shown of the other members.
type pulses struct {
	mu sync.Mutex
	// trips outlives a connection, since the next one has as far to go.
	trips map[raft.ServerID]time.Duration
	// ready counts each member's open pulses that last said so.
	ready map[raft.ServerID]int
}

func newPulses() *pulses {
	return &pulses{trips: map[raft.ServerID]time.Duration{}, ready: map[raft.ServerID]int{}}
}

// roundTrip returns the time to a member and back, or zero if that is not measured yet.
func (p *pulses) roundTrip(id raft.ServerID) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.trips[id]
}

func (p *pulses) longestRoundTrip() (longest time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, trip := range p.trips {
		longest = max(longest, trip)
	}
	return longest
}

// setRoundTrip notes a member's round trip, and forgets those of former members.
func (p *pulses) setRoundTrip(id raft.ServerID, trip time.Duration, members []raft.Server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for other := range p.trips {
		if !slices.ContainsFunc(members, hasID(other)) {
			delete(p.trips, other)
		}
	}
	p.trips[id] = trip
}

// isReady reports whether a member is in touch, and says that it is ready.
func (p *pulses) isReady(id raft.ServerID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ready[id] > 0
}

func (p *pulses) countReady(id raft.ServerID, change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ready[id] += change
	if p.ready[id] == 0 {
		delete(p.ready, id)
	}
}

// pulseTimeout is the silence that ends a pulse.
func (t timing) pulseTimeout() time.Duration {
	return max(followerIdleFactor*t.leaderIdle, rpcTimeout)
}

func (g *Group) pulseLoop() { g.keepStanding(channelPulse, g.sendPulses) }

// sendPulses also keeps idle RPC connections to the member for as long as it answers,
// so that an election or a handover waits for no handshake.
func (g *Group) sendPulses(ctx context.Context, to raft.Server, c *link) {
	ctx, cancel := context.WithCancel(ctx)
	var warming sync.WaitGroup
	defer g.dialer.idle.drop(to.ID) // they went the same way
	defer warming.Wait()
	defer cancel()
	warming.Go(func() { g.dialer.keepWarm(ctx, to) })

	var samples []time.Duration
	for ctx.Err() == nil && g.self.speaksAs(c.as) {
		ready, sent := g.View().serves(), time.Now()
		_ = c.SetDeadline(sent.Add(g.timing.pulseTimeout())) // a dead socket fails the write too
		beat := []byte{flag(ready)}
		if _, err := c.Write(beat); err != nil || c.ReadWhole(beat) != nil {
			return
		}
		samples = append(samples[max(len(samples)+1-pulseSamples, 0):], time.Since(sent))
		g.timing.pulses.setRoundTrip(to.ID, slices.Min(samples), g.config.members())

		rest, stop := context.WithTimeout(ctx, pulseInterval)
		_, _ = g.Await(rest, func(v *View) bool { return v.serves() != ready }) // either way, the next one is due
		stop()
	}
}

func (g *Group) echoPulses(c *peer.Conn, from raft.ServerID) {
	counted := 0
	defer func() { g.timing.pulses.countReady(from, -counted) }()
	for beat := []byte{0}; ; {
		_ = c.SetDeadline(time.Now().Add(g.timing.pulseTimeout())) // a dead socket fails the read too
		if c.ReadWhole(beat) != nil {
			return
		}
		ready := int(min(beat[0], 1))
		g.timing.pulses.countReady(from, ready-counted)
		counted = ready
		if _, err := c.Write(beat); err != nil {
			return
		}
	}
}
