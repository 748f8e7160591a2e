package raftlog

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/store"
)

// A files channel gives a peer pieces of this node's log files, as they are: the
// peer checks them. It works before the replica is open, so that nodes that are
// all damaged can still repair each other.
const pieceSize = 1 << 20

type pieceRequest struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
}

// serveFiles answers each request with the committed index and then the piece,
// which is empty if there is none.
func (g *Group) serveFiles(c *link) {
	for {
		var request pieceRequest
		kind, payload, err := c.receive(maxHelloSize)
		if err != nil || json.Unmarshal(payload, &request) != nil {
			return
		}
		var committed uint64
		if g.running.Load() {
			committed = g.replica.Applied()
		} else {
			_, committed, _ = store.MarkedIndexes(g.opts.FS, g.opts.Dir) // zero vouches for nothing
		}
		var piece []byte
		if file, ok := store.ParseLogFile(request.Name); ok {
			piece, _ = store.ReadPiece(g.opts.FS, g.opts.Dir, file, request.Offset, pieceSize)
		}
		if c.send(kind, be.AppendUint64(nil, committed), piece) != nil {
			return
		}
	}
}

// peerFiles is a store.Source. Once its connection fails, it has nothing.
type peerFiles struct{ link *link }

func (p peerFiles) Open(file store.LogFile, offset int64) (io.Reader, uint64) {
	r := &pieceReader{link: p.link, next: pieceRequest{Name: file.Name(), Offset: offset}}
	return r, r.fetch()
}

type pieceReader struct {
	link  *link
	next  pieceRequest
	piece bytes.Reader
}

func (r *pieceReader) fetch() (committed uint64) {
	_ = r.link.SetDeadline(time.Now().Add(2 * rpcTimeout)) // a dead socket fails the exchange too
	answer, err := r.link.exchange(msgPiece, 8+pieceSize, marshal(r.next))
	if err != nil || len(answer) < 8 {
		r.link.Close()
		return 0
	}
	r.piece.Reset(answer[8:])
	r.next.Offset += r.piece.Size()
	return be.Uint64(answer)
}

func (r *pieceReader) Read(b []byte) (int, error) {
	if r.piece.Len() == 0 {
		r.fetch()
	}
	return r.piece.Read(b)
}

// withSources calls use with the peers that answer, and tells it whether one of them leads.
func (g *Group) withSources(use func(sources []store.Source, led bool)) {
	peers := map[string]raft.Server{}
	for name := range g.opts.Peers {
		peers[name] = raft.Server{ID: raft.ServerID(name)}
	}
	if g.running.Load() {
		for _, member := range g.members() {
			peers[nameOf(member.ID)] = member
		}
	}
	delete(peers, g.opts.Name)
	var sources []store.Source
	led := false
	for _, peer := range peers {
		ctx, cancel := context.WithTimeout(g.ctx, g.electionTimeout())
		c, w, err := g.dial(ctx, peer, hello{Channel: channelFiles})
		if cancel(); err == nil {
			defer c.Close()
			sources, led = append(sources, peerFiles{c}), led || w.Leading
		}
	}
	use(sources, led)
}
