package repair

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/store"
)

// PeerCopy asks the other members for the bytes at a location in a sealed segment, and returns
// a copy that is whole. Without one, askedAll says that every member is known to have none.
func PeerCopy(member Member, replica *fsm.Replica, location fsm.Location, isWhole func([]byte) bool) (whole []byte, askedAll bool) {
	seg, next, found := replica.SealedSegmentAt(location.Position)
	if !found {
		return nil, false
	}
	request := pieceRequest{Name: store.LogFile{Kind: store.KindSegment, First: seg.First}.Name(), Offset: location.Position - seg.Position}
	without := 0
	withSources(member, func(sources []store.Source, _ bool) {
		for _, source := range sources {
			b, committed, answered := source.(peerFiles).read(request, int(location.Size))
			switch {
			case !answered:
			case !isWhole(b):
				without++
			case committed >= next.First-1: // or it could be a deposed leader's
				whole = b
				return
			}
		}
	})
	return whole, without >= member.GroupSize()-1
}

// read returns size bytes, or fewer if the peer's file ends or is missing.
func (p peerFiles) read(request pieceRequest, size int) (b []byte, committed uint64, answered bool) {
	for len(b) < size {
		piece, vouched, ok := requestPiece(p.conn, request)
		if !ok {
			return nil, 0, false
		}
		if len(b) == 0 {
			committed = vouched
		}
		if len(piece) == 0 {
			break
		}
		b, request.Offset = append(b, piece...), request.Offset+int64(len(piece))
	}
	return b[:min(len(b), size)], committed, true
}
