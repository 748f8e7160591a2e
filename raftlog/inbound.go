package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

// maxUnapplied bounds the committed entries that wait in the library's queue,
// which is bounded only by count and would hold hundreds of megabytes. Unsynced ones do not
// count: the leader's pipeline bounds them, and to wait for them would limit what one fsync covers.
const maxUnapplied = 32

// rpcServer is the receiving side of the peer protocol. No answer that vouches for the log leaves
// before that is synced, and none at all after a fault or under an ID that was disowned: see replies.go.
type rpcServer struct {
	life        *lifetime
	logger      hclog.Logger
	dir         string
	config      *configuration
	doubt       *doubt
	elector     *elector
	inbox       *inbox
	log         *store.Store
	meter       *disk.Meter
	raft        *atomic.Pointer[raft.Raft]
	replica     *fsm.Replica
	self        *ownIdentity
	sightings   *sightings
	syncer      *syncer
	timing      timing
	views       *viewer
	ownClock    func() time.Time
	catchUpGoal func(term *uint64) (uint64, error)
	startRaft   func() error
}

func (s *rpcServer) answer(kind peer.Kind, payload []byte, header raft.RPCHeader) ([]byte, error) {
	switch kind {
	case msgAppend:
		req, err := decodeAppend(payload)
		if err != nil {
			return nil, err
		}
		req.RPCHeader = header
		resp, err := s.appendEntries(req)
		if err != nil {
			return nil, err
		}
		return encodeAppendAnswer(resp), nil
	case msgVote:
		return serveJSON(payload, ballot[raft.RequestVoteResponse](s, func(r *raft.RequestVoteRequest) (*raft.RPCHeader, store.Reach) {
			return &r.RPCHeader, store.Reach{Term: r.LastLogTerm, Index: r.LastLogIndex}
		}))
	case msgPreVote:
		return serveJSON(payload, ballot[raft.RequestPreVoteResponse](s, func(r *raft.RequestPreVoteRequest) (*raft.RPCHeader, store.Reach) {
			return &r.RPCHeader, store.Reach{Term: r.LastLogTerm, Index: r.LastLogIndex}
		}))
	case msgSnapshot:
		return serveJSON(payload, s.installSnapshot)
	case msgPoll:
		return serveJSON(payload, func(*struct{}) (opinion, error) { return s.elector.opinion(), nil })
	case msgCampaign:
		return serveJSON(payload, s.elector.takeOver)
	case msgTerm:
		return serveJSON(payload, s.currentTerm)
	case msgSightings:
		return serveJSON(payload, s.learnSightings)
	case msgReach:
		return serveJSON(payload, func(*struct{}) (store.Reach, error) { return s.log.Last().Reach(), nil })
	case msgAccounts:
		return serveJSON(payload, func(*struct{}) (accountsMark, error) { return markAccounts(s.replica), nil })
	case msgCatchUp:
		return serveJSON(payload, s.catchUpGoal)
	}
	return nil, fmt.Errorf("unknown message kind %d", kind)
}

func ballot[Response, Request any](s *rpcServer, parts func(*Request) (*raft.RPCHeader, store.Reach)) func(*Request) (*Response, error) {
	return func(req *Request) (*Response, error) {
		header, log := parts(req)
		if err := s.doubt.check(log); err != nil {
			return nil, err
		}
		// The library uses the ID only to refuse a candidate whose promotion this node
		// has not seen yet, after which a majority that is up may never elect.
		if voters := s.config.voters(); len(voters) > 0 {
			header.ID = []byte(voters[0].ID)
		}
		s.inbox.gate.RLock()
		defer s.inbox.gate.RUnlock()
		return deliver[Response](s.inbox, raft.RPC{Command: req}, nil)
	}
}

// appendEntries returns when the entries are written, which is before they are durable.
func (s *rpcServer) appendEntries(req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	if isHeartbeat(req) {
		return s.heartbeat(req)
	}
	s.inbox.appending.Add(1)
	defer s.inbox.appending.Add(-1)
	// Bounded, since the last entries may be no-ops, which are applied only with the next command.
	for range 1000 {
		applicable := min(s.raft.Load().CommitIndex(), s.log.Synced())
		if applicable <= s.replica.Applied()+maxUnapplied || !pause.For(s.life.ctx, time.Millisecond) {
			break
		}
	}
	if err := s.history().checkAppend(req); err != nil {
		return nil, s.life.fail(err)
	}
	// A leader has synced what it calls committed.
	s.sightings.note(raft.ServerID(req.ID), sighting{Term: req.Term, Held: req.LeaderCommitIndex, HeldSince: req.Term})
	offer := s.replica.Compare(fsm.Offer{Previous: req.PrevLogEntry, Count: uint64(len(req.Entries)), Commit: req.LeaderCommitIndex})
	if skipped := len(req.Entries) - int(offer.Count); skipped > 0 {
		req.PrevLogTerm, req.Entries = req.Entries[skipped-1].Term, req.Entries[skipped:]
	}
	req.PrevLogEntry, req.LeaderCommitIndex = offer.Previous, offer.Commit

	s.inbox.gate.RLock()
	defer s.inbox.gate.RUnlock()
	return deliver[raft.AppendEntriesResponse](s.inbox, raft.RPC{Command: req}, nil)
}

// heartbeat answers for the library while that waits for the disk, so that a
// slow write on the followers does not end the leader's lease. A stalled one
// does. Nothing but the lease rests on a heartbeat's answer.
func (s *rpcServer) heartbeat(req *raft.AppendEntriesRequest) (*raft.AppendEntriesResponse, error) {
	req.LeaderCommitIndex = 0
	s.inbox.gate.RLock()
	defer s.inbox.gate.RUnlock()
	resp, err := deliver[raft.AppendEntriesResponse](s.inbox, raft.RPC{Command: req}, time.After(s.timing.pingInterval()))
	busy := errors.Is(err, errBusy)
	if s.views.current().stalled && (busy || s.log.Synced() < s.log.Last().Index) {
		return nil, errStalled
	}
	if term := s.raft.Load().CurrentTerm(); busy && term >= req.Term {
		return &raft.AppendEntriesResponse{Term: term, Success: term == req.Term}, nil
	}
	return resp, err
}

func (s *rpcServer) installSnapshot(m *snapshotMessage) (*raft.InstallSnapshotResponse, error) {
	req := m.Request
	if _, err := store.DecodeCheckpoint(m.Checkpoint); err != nil || req == nil {
		return nil, errors.New("the checkpoint was damaged on its way")
	}
	// Nothing may be appended between the check and the installation.
	s.inbox.gate.Lock()
	defer s.inbox.gate.Unlock()
	if err := s.history().checkSnapshot(m); err != nil {
		return nil, s.life.fail(err)
	}
	covered, err := s.replica.Covers(req.LastLogIndex, req.LastLogTerm)
	if err != nil {
		return nil, err
	}
	if covered {
		// The library would install it over a newer log. It only gets to see the term.
		beat := &raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term}
		resp, err := deliver[raft.AppendEntriesResponse](s.inbox, raft.RPC{Command: beat}, nil)
		if err != nil {
			return nil, err
		}
		return &raft.InstallSnapshotResponse{Term: resp.Term, Success: resp.Success}, nil
	}
	staleSuffix := s.log.Last().Index >= req.LastLogIndex
	resp, err := deliver[raft.InstallSnapshotResponse](s.inbox, raft.RPC{Command: req, Reader: bytes.NewReader(m.Checkpoint)}, nil)
	if err != nil || !resp.Success {
		return resp, err
	}
	s.logger.Info("started anew from the leader's checkpoint", "index", req.LastLogIndex)
	if staleSuffix {
		// The library still believes in the entries that the checkpoint replaced,
		// and would refuse every append for ever.
		err = s.life.fail(errors.Join(s.raft.Load().Shutdown().Error(), s.startRaft()))
	}
	return resp, err
}
