package raftlog

import (
	"time"

	"github.com/hashicorp/raft"
)

// exchange is one append and its answer, alone or in a pipeline. It is the raft.AppendFuture too.
type exchange struct {
	req  *raft.AppendEntriesRequest
	resp *raft.AppendEntriesResponse
	// size is the space that the entries take in a log.
	size int64
	// commit is the commit index that was sent, at the time asked.
	commit uint64
	asked  time.Time
	// followedBy is the last entry that its pipeline had sent when the answer came.
	followedBy uint64
}

func (x *exchange) Request() *raft.AppendEntriesRequest   { return x.req }
func (x *exchange) Response() *raft.AppendEntriesResponse { return x.resp }
func (x *exchange) Start() time.Time                      { return x.asked }

// Error is never called: the library takes futures from the pipeline's Consumer, where all are answered.
func (x *exchange) Error() error { return nil }

// lastIndex is the entry up to which a follower that accepts the request has the leader's log.
func lastIndex(req *raft.AppendEntriesRequest) uint64 {
	return req.PrevLogEntry + uint64(len(req.Entries))
}

func (t *transport) prepare(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) *exchange {
	t.fill(req)
	x := &exchange{req: req, resp: resp}
	for _, e := range req.Entries {
		x.size += entryOverhead + int64(len(e.Data))
	}
	return x
}

// fill adds entries to a request that the library cut short by count. It takes
// the follower's progress from the request afterwards, so it notices them.
func (t *transport) fill(req *raft.AppendEntriesRequest) {
	if len(req.Entries) < entriesPerRequest {
		return
	}
	room := bytesPerRequest
	for _, e := range req.Entries {
		room -= len(e.Data)
	}
	if room < entrySize {
		return
	}
	more, _ := t.log.Entries(lastIndex(req)+1, room) // the library meets any fault next
	for i := range more {
		log := toLog(&more[i])
		req.Entries = append(req.Entries, &log)
	}
}

// encode returns the payload of a request that is about to be sent.
func (t *transport) encode(x *exchange) [][]byte {
	// The library counts this node's copy before it is durable.
	x.commit, x.asked = min(x.req.LeaderCommitIndex, t.log.Synced()), time.Now()
	return encodeAppend(x.req, x.commit)
}

// takeAnswer fills in the response, and notes what it says about the member.
func (t *transport) takeAnswer(id raft.ServerID, x *exchange, answer []byte) error {
	req := x.req
	answer, err := t.takeReport(id, req.Term, x.asked, answer)
	if err == nil {
		err = decodeAppendAnswer(answer, x.resp)
	}
	if err != nil || isHeartbeat(req) {
		return err
	}
	t.followers.appended(id, x)
	if match := lastIndex(req); x.resp.Success {
		t.sightings.note(id, sighting{Term: req.Term, Match: match, Held: min(match, x.commit), HeldSince: req.Term})
	}
	return nil
}
