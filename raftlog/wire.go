package raftlog

import (
	"encoding/binary"
	"encoding/json"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/peer"
)

// The requests of the RPC channel. The payload of an append is binary, so that entries
// are not copied; the others are JSON.
const (
	msgAppend = peer.FirstKind + iota
	msgVote
	msgPreVote
	msgSnapshot
	msgPoll
	msgCampaign
	msgCatchUp
	msgTerm
	msgSightings
	msgReach
	msgAccounts
)

const maxMessageSize = 1 << 30

var be = binary.BigEndian

// serveJSON answers a request whose payload is JSON.
func serveJSON[Request, Answer any](payload []byte, handle func(*Request) (Answer, error)) ([]byte, error) {
	var request Request
	if err := json.Unmarshal(payload, &request); err != nil {
		return nil, err
	}
	answer, err := handle(&request)
	return peer.Marshal(answer), err
}

const (
	appendHeaderSize = 4*8 + 4
	entryHeaderSize  = 8 + 1 + 4 + 4
	appendAnswerSize = 8 + 8 + 1 + 1
)

var errBadAppend = errors.New("a malformed append message")

// encodeAppend leaves out the sender, whom the handshake has named.
func encodeAppend(req *raft.AppendEntriesRequest, commit uint64) [][]byte {
	head := make([]byte, 0, appendHeaderSize+entryHeaderSize*len(req.Entries))
	for _, n := range []uint64{req.Term, req.PrevLogEntry, req.PrevLogTerm, commit} {
		head = be.AppendUint64(head, n)
	}
	head = be.AppendUint32(head, uint32(len(req.Entries)))
	parts := make([][]byte, 1, 1+len(req.Entries))
	for _, e := range req.Entries {
		head = append(append(be.AppendUint64(head, e.Term), byte(e.Type)), e.Extensions...)
		head = be.AppendUint32(head, uint32(len(e.Data)))
		parts = append(parts, e.Data)
	}
	parts[0] = head
	return parts
}

func decodeAppend(b []byte) (*raft.AppendEntriesRequest, error) {
	if len(b) < appendHeaderSize || int(be.Uint32(b[32:])) > (len(b)-appendHeaderSize)/entryHeaderSize {
		return nil, errBadAppend
	}
	req := &raft.AppendEntriesRequest{
		Term: be.Uint64(b), PrevLogEntry: be.Uint64(b[8:]), PrevLogTerm: be.Uint64(b[16:]), LeaderCommitIndex: be.Uint64(b[24:]),
		Entries: make([]*raft.Log, be.Uint32(b[32:])),
	}
	heads, data := b[appendHeaderSize:], b[appendHeaderSize+entryHeaderSize*len(req.Entries):]
	for i := range req.Entries {
		head := heads[i*entryHeaderSize:]
		size := int(be.Uint32(head[13:]))
		if size > len(data) {
			return nil, errBadAppend
		}
		req.Entries[i] = &raft.Log{
			Index: req.PrevLogEntry + 1 + uint64(i), Term: be.Uint64(head), Type: raft.LogType(head[8]),
			Extensions: head[9:13], Data: data[:size:size],
		}
		data = data[size:]
	}
	return req, nil
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool { return lastIndex(req) == 0 }

// isHeartbeatPayload is isHeartbeat for a request that is not decoded.
func isHeartbeatPayload(b []byte) bool { return len(b) == appendHeaderSize && be.Uint64(b[8:]) == 0 }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func encodeAppendAnswer(resp *raft.AppendEntriesResponse) []byte {
	b := be.AppendUint64(be.AppendUint64(make([]byte, 0, appendAnswerSize), resp.Term), resp.LastLog)
	return append(b, flag(resp.Success), flag(resp.NoRetryBackoff))
}

func decodeAppendAnswer(b []byte, resp *raft.AppendEntriesResponse) error {
	if len(b) != appendAnswerSize {
		return errBadAppend
	}
	*resp = raft.AppendEntriesResponse{Term: be.Uint64(b), LastLog: be.Uint64(b[8:]), Success: b[16] == 1, NoRetryBackoff: b[17] == 1}
	return nil
}
