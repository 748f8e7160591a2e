package raftlog

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/secure"
)

// A message between peers is its kind, its length and its payload. The payload
// of an append is binary, so that entries are not copied; the others are JSON.
type messageKind uint8

const (
	msgHello messageKind = iota + 1
	msgError
	msgAppend
	msgVote
	msgPreVote
	msgSnapshot
	msgPoll
	msgCampaign
	msgRoutes
	msgPiece
	msgTerm
	msgSightings
	msgReach
)

const (
	maxHelloSize   = 4 << 10
	maxMessageSize = 1 << 30
	// trustedSize is the most memory that a message gets before any of it has come.
	trustedSize = 2 * bytesPerRequest
)

var be = binary.BigEndian

// link is a connection between peers.
type link struct {
	net.Conn
	in *bufio.Reader
	// as is the ID under which this node made or accepted it.
	as raft.ServerID
	// release undoes the closing of the connection with the node.
	release func() bool
}

// Read goes through the buffer, which may hold more than the handshake.
func (c *link) Read(b []byte) (int, error) { return c.in.Read(b) }

func (c *link) Close() error {
	c.release()
	return c.Conn.Close()
}

func (c *link) send(kind messageKind, payload ...[]byte) error {
	size := 0
	for _, part := range payload {
		size += len(part)
	}
	parts := append(net.Buffers{be.AppendUint32([]byte{byte(kind)}, uint32(size))}, payload...)
	if conn, ok := c.Conn.(*secure.Conn); ok {
		return conn.WriteAll(parts...)
	}
	_, err := parts.WriteTo(c.Conn)
	return err
}

func (c *link) receive(limit int) (messageKind, []byte, error) {
	var header [5]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(be.Uint32(header[1:]))
	if size > limit {
		return 0, nil, fmt.Errorf("a message of %d bytes: the other side is not a keelmq peer port", size)
	}
	payload := make([]byte, min(size, trustedSize))
	_, err := io.ReadFull(c.in, payload)
	for have := len(payload); err == nil && have < size; have = len(payload) {
		payload = append(make([]byte, 0, min(size, 4*have)), payload...)[:min(size, 4*have)]
		_, err = io.ReadFull(c.in, payload[have:])
	}
	return messageKind(header[0]), payload, err
}

// exchange sends a request and returns the payload of its answer.
func (c *link) exchange(kind messageKind, limit int, payload ...[]byte) ([]byte, error) {
	if err := c.send(kind, payload...); err != nil {
		return nil, err
	}
	got, answer, err := c.receive(limit)
	if err == nil && got != kind {
		err = fmt.Errorf("the peer answered: %.300q", answer)
	}
	return answer, err
}

// marshal encodes one of this package's own types, which cannot fail.
func marshal(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

// serveJSON answers a request whose payload is JSON.
func serveJSON[Request, Answer any](payload []byte, handle func(*Request) (Answer, error)) ([]byte, error) {
	var request Request
	if err := json.Unmarshal(payload, &request); err != nil {
		return nil, err
	}
	answer, err := handle(&request)
	return marshal(answer), err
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
