package raftlog

import (
	"sync"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/peer"
)

// reply is the answer to one request, on its way out.
type reply struct {
	kind    peer.Kind
	payload []byte
	// restsOn is the entry up to which the log must be durable before the reply may leave.
	restsOn uint64
}

// serve answers the requests on one connection, in order. It handles the next ones
// while a reply waits for its fsync, so that they can all share the fsync after it.
func (s *rpcServer) serve(c *link, from raft.Server) {
	replies := make(chan *reply, maxUnanswered)
	var sender sync.WaitGroup
	sender.Go(func() { s.sendReplies(c, replies) })
	defer sender.Wait()
	defer close(replies)

	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(from.ID), Addr: []byte(from.Address)}
	for {
		kind, payload, err := c.Receive(maxMessageSize)
		if err != nil || !s.self.speaksAs(c.as) {
			return
		}
		r := &reply{kind: kind}
		if r.payload, err = s.answer(kind, payload, header); err != nil {
			r.kind, r.payload = peer.KindError, []byte(err.Error())
		}
		if vouchesForLog(kind, payload) {
			r.restsOn = s.log.Last().Index
		}
		replies <- r
	}
}

// vouchesForLog reports whether the answer to a request depends on what this node's log holds.
func vouchesForLog(kind peer.Kind, payload []byte) bool {
	switch kind {
	case msgAppend:
		return !isHeartbeatPayload(payload)
	case msgVote, msgPreVote, msgSnapshot, msgReach:
		return true
	}
	return false
}

// sendReplies goes on syncing when the connection is lost, so that no entry stays unsynced.
func (s *rpcServer) sendReplies(c *link, replies <-chan *reply) {
	for r := range replies {
		// After a fault or a rollback, nothing that this node says can be trusted.
		if s.syncer.syncTo(r.restsOn) != nil || s.life.ctx.Err() != nil || !s.self.speaksAs(c.as) {
			c.Close()
			continue
		}
		if r.kind == msgAppend {
			r.payload = s.appendReport(r.payload)
		}
		if c.Send(r.kind, r.payload) != nil {
			c.Close()
		}
	}
}
