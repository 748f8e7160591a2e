package raftlog

import (
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

const (
	entriesPerRequest = 4
	// bytesPerRequest is what a request is filled up to while a follower catches up.
	bytesPerRequest = 4 << 20
	redialInterval  = 20 * time.Millisecond
)

var (
	errDeposed = errors.New("the request is from an earlier leadership")
	errStalled = errors.New("the disk has stalled")
)

// transport is the raft.Transport: the sending side of the peer protocol.
type transport struct {
	life       *lifetime
	logger     hclog.Logger
	clock      *wallClock
	config     *configuration
	dialer     *dialer
	doubt      *doubt
	followers  *followers
	inbox      *inbox
	log        *store.Store
	raft       *atomic.Pointer[raft.Raft]
	self       *ownIdentity
	sightings  *sightings
	syncer     *syncer
	termStarts *termStarts
	views      *viewer

	// addresses keeps a change of a member's address apart from the end of a failed
	// pipeline, where the library reads that address without its own lock.
	addresses *sync.RWMutex
}

var _ raft.WithPreVote = (*transport)(nil) // found by type assertion, and silently off if missing

func (t *transport) Consumer() <-chan raft.RPC     { return t.inbox.rpcs }
func (t *transport) LocalAddr() raft.ServerAddress { return t.self.server().Address }

func (*transport) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }
func (*transport) DecodePeer(b []byte) raft.ServerAddress                     { return raft.ServerAddress(b) }

// SetHeartbeatHandler ignores the fast path, which races the library's main loop.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

// TimeoutNow is never called, since the library's transfer is not used.
func (*transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

func (t *transport) RequestVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	err := canvass(t, raft.Server{ID: id, Address: addr}, msgVote, req, resp)
	if err == nil && resp.Granted {
		t.sightings.note(id, sighting{Term: req.Term})
	}
	return err
}

func (t *transport) RequestPreVote(id raft.ServerID, addr raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return canvass(t, raft.Server{ID: id, Address: addr}, msgPreVote, req, resp)
}

// canvass keeps a node from winning the leadership while its disk hangs, or while it is in doubt.
func canvass[Request, Answer any](t *transport, to raft.Server, kind peer.Kind, request *Request, answer *Answer) error {
	if t.views.current().stalled {
		return errStalled
	}
	if t.doubt.lasts() {
		return errInDoubt
	}
	if err := t.syncer.sync(); err != nil { // the request says where the log ends
		return err
	}
	return call(t.life.ctx, t.dialer, to, kind, request, answer)
}

func (t *transport) AppendEntries(id raft.ServerID, addr raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	x := t.prepare(req, resp)
	if err := t.awaitRoomFor(id, x); err != nil {
		return err
	}
	answer, err := t.persist(raft.Server{ID: id, Address: addr}, req.Term, msgAppend, t.encode(x)...)
	if err != nil {
		return err
	}
	return t.takeAnswer(id, x, answer)
}

// snapshotMessage is an InstallSnapshot request with its checkpoint.
type snapshotMessage struct {
	Request    *raft.InstallSnapshotRequest `json:"request"`
	Checkpoint []byte                       `json:"checkpoint"`
	TermStarts []store.Reach                `json:"termStarts"`
}

func (t *transport) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	checkpoint, err := io.ReadAll(data)
	if err != nil {
		return err
	}
	// The checkpoint replaces the member's log, so it may take the room that is kept for sealing that.
	if err := t.awaitRoom(id, req.Term, req.LastLogIndex, func(d disk.State) bool { return int64(len(checkpoint)) < d.Free+d.Reserve }); err != nil {
		return err
	}
	t.followers.setPhase(id, req.Term, PhaseSnapshot)
	answer, err := t.persist(raft.Server{ID: id, Address: addr}, req.Term, msgSnapshot, peer.Marshal(snapshotMessage{req, checkpoint, t.termStarts.all()}))
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, resp)
}

func (t *transport) leads(term uint64) bool {
	r := t.raft.Load()
	return r.State() == raft.Leader && r.CurrentTerm() == term && t.life.ctx.Err() == nil
}

// persist repeats a leader's request until the follower answers. Returning an
// error would start a back-off of up to 10 s that nothing can interrupt.
func (t *transport) persist(to raft.Server, term uint64, kind peer.Kind, payload ...[]byte) ([]byte, error) {
	for {
		// Checked after the request was built: a deposed leader's log may have been
		// rewritten meanwhile, and the request would then mix two histories.
		if !t.leads(term) {
			return nil, errDeposed
		}
		answer, err := t.dialer.request(t.life.ctx, to, kind, payload...)
		if err == nil || !t.config.isMember(to.ID) {
			return answer, err
		}
		t.noteUnreachable(to.ID, term, err)
		pause.For(t.life.ctx, redialInterval)
	}
}

func (t *transport) noteUnreachable(id raft.ServerID, term uint64, err error) {
	news := t.followers.unreachable(id, term, err)
	if news && t.life.ctx.Err() == nil {
		t.logger.Warn("cannot reach a follower", "member", nameOf(id), "error", err)
	}
}
