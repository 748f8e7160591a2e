package raftlog

import (
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/peer"
)

// acceptor is the answering side of the handshake. No channel is served before the
// node has acted on what the hello says about itself. It works while the replica is not open.
type acceptor struct {
	endpoint  *peer.Endpoint
	founder   *founder
	levels    *levelCheck
	rival     *rivalCheck
	rollback  *rollbackCheck
	running   *atomic.Bool
	self      *ownIdentity
	sightings *sightings
	storage   *storage
	views     *viewer
}

// handle registers a channel. For each caller that passes screen, open returns how to serve it, or why not.
func (a *acceptor) handle(channel peer.Channel, open func(*hello) (serve func(*peer.Conn), refusal string)) {
	peer.Handle(a.endpoint, channel, func(h *hello) (_ peer.Answer, serve func(*peer.Conn)) {
		refusal := a.screen(h)
		if refusal == "" {
			serve, refusal = open(h)
		}
		w := &welcome{Refusal: refusal, levels: a.levels.own(), ID: a.self.id(), Group: a.self.group(), Seen: a.sightings.of(h.From.ID)}
		if a.views.current().Leadership != nil {
			w.Leading, w.First, w.Applied = true, a.storage.log.First(), a.storage.replica.Applied()
		}
		return w, serve
	})
}

// screen acts on what any call tells this node about itself, and returns why it is refused, if it is.
func (a *acceptor) screen(h *hello) (refusal string) {
	heeded := a.founder.heedCall(h)
	if !heeded {
		return "it is founding a group"
	}
	if h.To != a.self.id() {
		return ""
	}
	err := a.rollback.checkSighting(h.To, h.From.ID, h.Seen)
	if group := a.self.group(); err == nil && (group == "" || group == h.Group) {
		err = a.levels.stopIfTooOld(h.levels)
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

// admit returns why this node cannot be the member that a caller wants, if it cannot. The
// library never checks whom a request was meant for, so this is all that keeps a wiped
// node from voting, and acknowledging, as its former self.
func (a *acceptor) admit(h *hello) (refusal string) {
	switch {
	case !a.running.Load():
		return "it is starting, or repairing its log"
	case a.rival.isRealGroup(h):
		a.rival.giveWay(h)
		return "it had founded a second group, and stops"
	case h.To != a.self.id():
		return notExpected
	case h.Group == "":
		return "the caller belongs to no group"
	}
	group, err := a.self.join(h.Group)
	if err != nil || group != h.Group {
		return "it belongs to another group"
	}
	return ""
}
