package repair

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"time"

	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

// A files channel gives a peer pieces of this node's log files, as they are: the
// peer checks them. It works before the replica is open, so that nodes that are
// all damaged can still repair each other.
const (
	channelFiles peer.Channel = "files"
	msgPiece                  = peer.FirstKind
	pieceSize                 = 1 << 20
	pieceTimeout              = 6 * time.Second
)

var be = binary.BigEndian

type pieceRequest struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
}

// serveFiles answers each request with the committed index and then the piece,
// which is empty if there is none.
func (r *Repairer) serveFiles(c *peer.Conn) {
	for {
		var request pieceRequest
		kind, payload, err := c.Receive(peer.MaxHelloSize)
		if err != nil || json.Unmarshal(payload, &request) != nil {
			return
		}
		var committed uint64
		if r.opened.Load() {
			committed = r.replica.Applied()
		} else {
			_, committed, _ = store.MarkedIndexes(r.fs, r.dir) // zero vouches for nothing
		}
		var piece []byte
		if file, ok := store.ParseLogFile(request.Name); ok {
			piece, _ = store.ReadPiece(r.fs, r.dir, file, request.Offset, pieceSize)
		}
		if c.Send(kind, be.AppendUint64(nil, committed), piece) != nil {
			return
		}
	}
}

// peerFiles is a store.Source. Once its connection fails, it has nothing.
type peerFiles struct{ conn *peer.Conn }

func (p peerFiles) Open(file store.LogFile, offset int64) (io.Reader, uint64) {
	r := &pieceReader{conn: p.conn, next: pieceRequest{Name: file.Name(), Offset: offset}}
	return r, r.fetch()
}

type pieceReader struct {
	conn  *peer.Conn
	next  pieceRequest
	piece bytes.Reader
}

func (r *pieceReader) fetch() (committed uint64) {
	piece, committed, ok := requestPiece(r.conn, r.next)
	if !ok {
		r.conn.Close()
		return 0
	}
	r.piece.Reset(piece)
	r.next.Offset += r.piece.Size()
	return committed
}

func (r *pieceReader) Read(b []byte) (int, error) {
	if r.piece.Len() == 0 {
		r.fetch()
	}
	return r.piece.Read(b)
}

// requestPiece returns a piece and the peer's committed index, if the peer answers.
func requestPiece(c *peer.Conn, request pieceRequest) (piece []byte, committed uint64, answered bool) {
	_ = c.SetDeadline(time.Now().Add(pieceTimeout)) // a dead socket fails the exchange too
	answer, err := c.Exchange(msgPiece, 8+pieceSize, peer.Marshal(request))
	if err != nil || len(answer) < 8 {
		return nil, 0, false
	}
	return answer[8:], be.Uint64(answer), true
}

// withSources calls use with the peers that answer, and tells it whether one of them leads.
func withSources(member Member, use func(sources []store.Source, led bool)) {
	conns, led := member.DialOthers(channelFiles)
	var sources []store.Source
	for _, c := range conns {
		defer c.Close()
		sources = append(sources, peerFiles{c})
	}
	use(sources, led)
}
