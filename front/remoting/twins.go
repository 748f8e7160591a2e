package remotingfront

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

// Twins are two live processes with one client ID in a group. Both take the queues
// of that ID, so each message is handled twice. One process has several connections
// too, so only these two signs count:
//   - Two connections to one port of one node are in use at the same time. A process
//     that has reconnected no longer speaks on the old one.
//   - A heartbeat has older subscriptions than another connection brought well before.
//     Each process stamps its own, and sends the same to every node.

const (
	// portField, which the edge adds to a heartbeat, names the node and the port that it reached.
	portField = "keelmqPort"
	// heartbeatDelay is more than one process's heartbeats to two nodes can be out of order.
	heartbeatDelay = 5 * time.Second
	// closeDelay is more than the news of a closed connection takes to follow its last request.
	closeDelay = time.Second
	// maxCompared bounds the connections of one member that are compared.
	maxCompared = 16
)

// seat is what a connection's heartbeats have said of one member. The liveness lock guards it.
type seat struct {
	clientID, port string
	// first is the number of the first of them: see liveness.beats.
	first int64
	// version is the newest subscription's, as it has been since versionSince.
	version      int64
	versionSince time.Time
	// lastBeat is zero while there has been only a replay.
	lastBeat time.Time
	// warnedWith is the other session that a warning has named, by its number.
	warnedWith int64
}

// seatOf returns nil unless the member is the last that the connection has announced in its group.
func (s *session) seatOf(key memberKey) *seat {
	if seat := s.seats[key.group]; seat != nil && seat.clientID == key.clientID {
		return seat
	}
	return nil
}

// noteRequest records that the client has spoken since the latest heartbeat of any client.
func (s *session) noteRequest(request *remoting.Command) {
	if request.Code == remoting.Heartbeat || request.Code == remoting.EndSession { // these may be the node's own
		return
	}
	if beats := s.live.beats.Load(); s.heard.Load() != beats {
		s.heard.Store(beats)
	}
}

// takeSeats records a heartbeat whose consumers have joined, and warns of the twins that it shows.
func (s *session) takeSeats(request *remoting.Command, joins []fsm.Join) {
	replay, now := request.Fields.Get(remoting.ReplayField) != "", time.Now()
	s.live.mu.Lock()
	defer s.live.mu.Unlock()
	number := s.live.beats.Add(1)
	if !replay {
		s.heard.Store(number)
	}
	for _, join := range joins {
		c := &join.Member.Consumer
		key := memberKey{consumer, c.Group, join.Member.Client.ClientID}
		if c.MessageModel == remoting.Broadcasting { // each process is meant to get every message
			delete(s.seats, key.group)
			continue
		}
		if s.seatOf(key) == nil {
			s.seats[key.group] = &seat{clientID: key.clientID, port: strings.Clone(request.Fields.Get(portField)), first: number}
		}
		seat, version := s.seatOf(key), int64(0)
		for _, sub := range c.Subscriptions {
			version = max(version, sub.Version)
		}
		if version != seat.version {
			seat.version, seat.versionSince = version, now
		}
		if !replay {
			seat.lastBeat = now
		}
		if a, _ := s.findTwins(key); a != nil && !s.warnedOf(key) {
			s.warnLater(key)
		}
	}
}

// warnLater lets a connection that is already closed say so first: after an election, its last requests come late.
func (l *leader) warnLater(key memberKey) {
	time.AfterFunc(closeDelay, func() {
		l.live.mu.Lock()
		defer l.live.mu.Unlock()
		l.twinsOf(key)
	})
}

// twinsOf describes a member's twins, if it has any, and logs them once. The caller holds the liveness lock.
func (l *leader) twinsOf(key memberKey) string {
	a, b := l.findTwins(key)
	if a == nil {
		return ""
	}
	addrs := []string{a.caller.Addr().String(), b.caller.Addr().String()}
	slices.Sort(addrs)
	if !l.warnedOf(key) {
		a.seatOf(key).warnedWith = b.born
		l.logger.Warn("two processes use one client ID, so messages are handled twice",
			"group", key.group, "client", key.clientID, "addresses", strings.Join(addrs, " "))
	}
	return fmt.Sprintf("the processes at %s and %s both use the client ID %q", addrs[0], addrs[1], key.clientID)
}

// warnedOf reports whether the log names two of a member's present connections.
func (l *leader) warnedOf(key memberKey) bool {
	conns := l.comparedConns(key)
	return slices.ContainsFunc(conns, func(a *session) bool {
		seat := a.seatOf(key)
		return seat != nil && slices.ContainsFunc(conns, func(b *session) bool { return b.born == seat.warnedWith })
	})
}

func (l *leader) comparedConns(key memberKey) []*session {
	conns := l.live.clients.Conns(key)
	return conns[max(len(conns)-maxCompared, 0):]
}

func (l *leader) findTwins(key memberKey) (a, b *session) {
	conns := l.comparedConns(key)
	for i, a := range conns {
		for _, b := range conns[:i] {
			if areTwins(key, a, b) {
				return a, b
			}
		}
	}
	return nil, nil
}

func areTwins(key memberKey, a, b *session) bool {
	x, y := a.seatOf(key), b.seatOf(key)
	if x == nil || y == nil {
		return false
	}
	bothInUse := a.heard.Load() >= y.first && b.heard.Load() >= x.first
	return bothInUse && x.port == y.port || x.isBehind(y) || y.isBehind(x)
}

// isBehind needs each to have repeated itself after the other: one process's version can fall, when it unsubscribes.
func (s *seat) isBehind(other *seat) bool {
	return s.version < other.version && other.lastBeat.After(s.versionSince) && s.lastBeat.Sub(other.versionSince) > heartbeatDelay
}

// twinsIn describes the twins among a group's members, or is empty if there are none.
func (l *leader) twinsIn(group string) string {
	var found []string
	members := l.membersOf(group)
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	for _, id := range members {
		if twins := l.twinsOf(memberKey{consumer, group, id}); twins != "" && len(found) < maxConflicts {
			found = append(found, twins)
		}
	}
	return strings.Join(found, "; ")
}
