package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

// maxUnapplied bounds the committed entries that wait in the library's queue,
// which is bounded only by count and would hold hundreds of megabytes.
const maxUnapplied = 32

var errBusy = errors.New("the Raft loop is busy")

// serveRPCs is the receiving side of the peer protocol.
func (g *Group) serveRPCs(c *link, from raft.Server) {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(from.ID), Addr: []byte(from.Address)}
	for {
		kind, payload, err := c.Receive(maxMessageSize)
		if err != nil || !g.speaksAs(c.as) {
			return
		}
		answer, err := g.answer(kind, payload, header)
		if g.ctx.Err() != nil || !g.speaksAs(c.as) {
			return // after a fault or a rollback, nothing that this node says can be trusted
		}
		if err != nil {
			kind, answer = peer.KindError, []byte(err.Error())
		}
		if c.Send(kind, answer) != nil {
			return
		}
	}
}

func (g *Group) answer(kind peer.Kind, payload []byte, header raft.RPCHeader) ([]byte, error) {
	switch kind {
	case msgAppend:
		req, err := decodeAppend(payload)
		if err != nil {
			return nil, err
		}
		req.RPCHeader = header
		resp, err := g.appendEntries(req)
		if err != nil {
			return nil, err
		}
		return g.appendReport(encodeAppendAnswer(resp)), nil
	case msgVote:
		return serveJSON(payload, ballot[raft.RequestVoteResponse](g, func(r *raft.RequestVoteRequest) (*raft.RPCHeader, store.Reach) {
			return &r.RPCHeader, store.Reach{Term: r.LastLogTerm, Index: r.LastLogIndex}
		}))
	case msgPreVote:
		return serveJSON(payload, ballot[raft.RequestPreVoteResponse](g, func(r *raft.RequestPreVoteRequest) (*raft.RPCHeader, store.Reach) {
			return &r.RPCHeader, store.Reach{Term: r.LastLogTerm, Index: r.LastLogIndex}
		}))
	case msgSnapshot:
		return serveJSON(payload, g.installSnapshot)
	case msgPoll:
		return serveJSON(payload, func(*struct{}) (opinion, error) { return g.opinion(), nil })
	case msgCampaign:
		return serveJSON(payload, g.takeOver)
	case msgTerm:
		return serveJSON(payload, g.currentTerm)
	case msgSightings:
		return serveJSON(payload, g.learnSightings)
	case msgReach:
		return serveJSON(payload, func(*struct{}) (store.Reach, error) { return g.log.Last().Reach(), nil })
	case msgCatchUp:
		return serveJSON(payload, g.catchUpGoal)
	}
	return nil, fmt.Errorf("unknown message kind %d", kind)
}

func ballot[Response, Request any](g *Group, parts func(*Request) (*raft.RPCHeader, store.Reach)) func(*Request) (*Response, error) {
	return func(req *Request) (*Response, error) {
		header, log := parts(req)
		if err := g.doubt.check(log); err != nil {
			return nil, err
		}
		// The library uses the ID only to refuse a candidate whose promotion this node
		// has not seen yet, after which a majority that is up may never elect.
		if voters := g.voters(); len(voters) > 0 {
			header.ID = []byte(voters[0].ID)
		}
		g.gate.RLock()
		defer g.gate.RUnlock()
		return deliver[Response](g, raft.RPC{Command: req}, nil)
	}
}

// deliver hands a request to the library's main loop, unless timeout comes first.
// The caller holds the gate.
func deliver[Response any](g *Group, rpc raft.RPC, timeout <-chan time.Time) (*Response, error) {
	answer := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answer
	select {
	case g.rpcs <- rpc:
	case <-timeout:
		return nil, errBusy
	case <-g.ctx.Done():
		return nil, errClosed
	}
	select {
	case got := <-answer:
		resp, _ := got.Response.(*Response)
		return resp, got.Error
	case <-g.ctx.Done():
		return nil, errClosed
	}
}

func (g *Group) appendEntries(req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	if isHeartbeat(req) {
		return g.heartbeat(req)
	}
	g.appending.Add(1)
	defer g.appending.Add(-1)
	// Bounded, since the last entries may be no-ops, which are applied only with the next command.
	for range 1000 {
		if g.raft.Load().CommitIndex() <= g.replica.Applied()+maxUnapplied || !pause.For(g.ctx, time.Millisecond) {
			break
		}
	}
	if err := g.history().checkAppend(req); err != nil {
		return nil, g.fail(err)
	}
	// A leader has synced what it calls committed.
	g.sightings.note(raft.ServerID(req.ID), sighting{Term: req.Term, Held: req.LeaderCommitIndex, HeldSince: req.Term})
	offer := g.replica.Compare(fsm.Offer{Previous: req.PrevLogEntry, Count: uint64(len(req.Entries)), Commit: req.LeaderCommitIndex})
	if skipped := len(req.Entries) - int(offer.Count); skipped > 0 {
		req.PrevLogTerm, req.Entries = req.Entries[skipped-1].Term, req.Entries[skipped:]
	}
	req.PrevLogEntry, req.LeaderCommitIndex = offer.Previous, offer.Commit

	g.gate.RLock()
	resp, err := deliver[raft.AppendEntriesResponse](g, raft.RPC{Command: req}, nil)
	g.gate.RUnlock()
	if err != nil {
		return nil, err
	}
	// Entries that this node wrote as leader are acknowledged here without a write.
	return resp, g.syncLog()
}

// heartbeat answers for the library while that waits for the disk, so that a
// slow fsync on the followers does not end the leader's lease. Nothing but the
// lease rests on a heartbeat's answer.
func (g *Group) heartbeat(req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	req.LeaderCommitIndex = 0
	g.gate.RLock()
	defer g.gate.RUnlock()
	resp, err := deliver[raft.AppendEntriesResponse](g, raft.RPC{Command: req}, time.After(g.pingInterval()))
	if term := g.raft.Load().CurrentTerm(); errors.Is(err, errBusy) && term >= req.Term && !g.View().stalled {
		return &raft.AppendEntriesResponse{Term: term, Success: term == req.Term}, nil
	}
	return resp, err
}

func (g *Group) installSnapshot(m *snapshotMessage) (*raft.InstallSnapshotResponse, error) {
	req := m.Request
	if _, err := store.DecodeCheckpoint(m.Checkpoint); err != nil || req == nil {
		return nil, errors.New("the checkpoint was damaged on its way")
	}
	// Nothing may be appended between the check and the installation.
	g.gate.Lock()
	defer g.gate.Unlock()
	if err := g.history().checkSnapshot(m); err != nil {
		return nil, g.fail(err)
	}
	covered, err := g.replica.Covers(req.LastLogIndex, req.LastLogTerm)
	if err != nil {
		return nil, err
	}
	if covered {
		// The library would install it over a newer log. It only gets to see the term.
		beat := &raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term}
		resp, err := deliver[raft.AppendEntriesResponse](g, raft.RPC{Command: beat}, nil)
		if err != nil {
			return nil, err
		}
		return &raft.InstallSnapshotResponse{Term: resp.Term, Success: resp.Success}, g.syncLog()
	}
	staleSuffix := g.log.Last().Index >= req.LastLogIndex
	resp, err := deliver[raft.InstallSnapshotResponse](g, raft.RPC{Command: req, Reader: bytes.NewReader(m.Checkpoint)}, nil)
	if err != nil || !resp.Success {
		return resp, err
	}
	g.logger.Info("started anew from the leader's checkpoint", "index", req.LastLogIndex)
	if staleSuffix {
		// The library still believes in the entries that the checkpoint replaced,
		// and would refuse every append for ever.
		err = g.fail(errors.Join(g.raft.Load().Shutdown().Error(), g.startRaft()))
	}
	return resp, err
}
