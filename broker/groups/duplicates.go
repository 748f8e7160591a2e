package groups

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
)

// Two live processes with one client ID in a group both take the queues of that ID, so each
// message is handled twice. One process has several connections too, so only these two signs count:
//   - Two connections to one port of one node are in use at the same time. A process
//     that has reconnected no longer speaks on the old one.
//   - A heartbeat has older subscriptions than another connection brought well before.
//     Each process dates its own, and sends the same to every node.

const (
	// heartbeatDelay is more than one process's heartbeats to two nodes can be out of order.
	heartbeatDelay = 5 * time.Second
	// closeDelay is more than the news of a closed connection takes to follow its last request.
	closeDelay = time.Second
	// maxCompared bounds the connections of one member that are compared.
	maxCompared = 16
)

// beatHistory is what a connection's heartbeats have said of one member. Groups.mu guards it.
type beatHistory struct {
	clientID, port string
	// first is the number of the first of them: see Groups.beats.
	first int64
	// version is the newest subscription's, as it has been since versionSince.
	version      int64
	versionSince time.Time
	// lastBeat is zero while there has been only a replay.
	lastBeat time.Time
	// warnedWith is the ID of the other connection that a warning has named.
	warnedWith int64
}

// historyOf returns nil unless the member is the last that the connection has announced in its group.
func (c *Conn) historyOf(key housekeeping.Client) *beatHistory {
	if h := c.histories[key.Group]; h != nil && h.clientID == key.ID {
		return h
	}
	return nil
}

// Duplicates describes the client IDs that two of a group's processes share, or is empty if there are none.
func (g *Groups) Duplicates(group string) string {
	var found []string
	ids := g.replica.MemberIDs(group)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range ids {
		description := g.reportDuplicate(consumerKey(group, id))
		if description != "" && len(found) < maxListed {
			found = append(found, description)
		}
	}
	return strings.Join(found, "; ")
}

// recordBeat records a heartbeat whose members have joined, and warns of the duplicates that it shows.
func (g *Groups) recordBeat(conn *Conn, beat *Heartbeat, members []fsm.Member) {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	number := g.beats.Add(1)
	if !beat.Replay {
		conn.heard.Store(number)
	}
	for _, member := range members {
		c := &member.Consumer
		key := consumerKey(c.Group, member.Client.ClientID)
		if c.MessageModel == fsm.Broadcasting { // each process is meant to get every message
			delete(conn.histories, key.Group)
			continue
		}
		if conn.historyOf(key) == nil {
			conn.histories[key.Group] = &beatHistory{clientID: key.ID, port: strings.Clone(beat.Port), first: number}
		}
		history, version := conn.historyOf(key), int64(0)
		for _, sub := range c.Subscriptions {
			version = max(version, sub.Version)
		}
		if version != history.version {
			history.version, history.versionSince = version, now
		}
		if !beat.Replay {
			history.lastBeat = now
		}
		if a, _ := g.findDuplicate(key); a != nil && !g.warnedOf(key) {
			g.warnLater(key)
		}
	}
}

// warnLater lets a connection that is already closed say so first: after an election, its last requests come late.
func (g *Groups) warnLater(key housekeeping.Client) {
	time.AfterFunc(closeDelay, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reportDuplicate(key)
	})
}

// reportDuplicate describes two processes with a member's ID, if there are any, and logs them once.
// The caller holds g.mu, as do those of the functions below.
func (g *Groups) reportDuplicate(key housekeeping.Client) string {
	a, b := g.findDuplicate(key)
	if a == nil {
		return ""
	}
	addrs := []string{a.Addr().String(), b.Addr().String()}
	slices.Sort(addrs)
	if !g.warnedOf(key) {
		a.historyOf(key).warnedWith = b.ID
		g.opts.Logger.Warn("two processes use one client ID, so messages are handled twice",
			"group", key.Group, "client", key.ID, "addresses", strings.Join(addrs, " "))
	}
	return fmt.Sprintf("the processes at %s and %s both use the client ID %q", addrs[0], addrs[1], key.ID)
}

// warnedOf reports whether the log names two of a member's present connections.
func (g *Groups) warnedOf(key housekeeping.Client) bool {
	conns := g.comparedConns(key)
	return slices.ContainsFunc(conns, func(a *Conn) bool {
		history := a.historyOf(key)
		return history != nil && slices.ContainsFunc(conns, func(b *Conn) bool { return b.ID == history.warnedWith })
	})
}

func (g *Groups) comparedConns(key housekeeping.Client) []*Conn {
	conns := g.live.Members.Conns(key)
	return conns[max(len(conns)-maxCompared, 0):]
}

func (g *Groups) findDuplicate(key housekeeping.Client) (a, b *Conn) {
	conns := g.comparedConns(key)
	for i, a := range conns {
		for _, b := range conns[:i] {
			if areTwoProcesses(key, a, b) {
				return a, b
			}
		}
	}
	return nil, nil
}

func areTwoProcesses(key housekeeping.Client, a, b *Conn) bool {
	x, y := a.historyOf(key), b.historyOf(key)
	if x == nil || y == nil {
		return false
	}
	bothInUse := a.heard.Load() >= y.first && b.heard.Load() >= x.first
	return bothInUse && x.port == y.port || x.isBehind(y) || y.isBehind(x)
}

// isBehind needs each to have repeated itself after the other: one process's version can fall, when it unsubscribes.
func (h *beatHistory) isBehind(other *beatHistory) bool {
	return h.version < other.version && other.lastBeat.After(h.versionSince) && h.lastBeat.Sub(other.versionSince) > heartbeatDelay
}
