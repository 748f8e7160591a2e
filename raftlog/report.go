package raftlog

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/internal/disk"
)

// A member ends each answer to an append or a heartbeat with a report: its wall clock
// in epoch µs, and its disk.State. So a leader that has committed an entry has the
// reports of a majority.
const reportSize = 5 * 8

func (s *rpcServer) appendReport(answer []byte) []byte {
	d := s.meter.Now()
	for _, n := range []int64{s.ownClock().UnixMicro(), d.LogEnd, d.Free, d.Reserve, d.Floor} {
		answer = be.AppendUint64(answer, uint64(n))
	}
	return answer
}

// takeReport notes the report at the end of an answer, and returns the rest.
func (t *transport) takeReport(id raft.ServerID, term uint64, asked time.Time, answer []byte) ([]byte, error) {
	at := len(answer) - reportSize
	if at < 0 {
		return nil, errBadAppend
	}
	field := func(i int) int64 { return int64(be.Uint64(answer[at+8*i:])) }
	t.clock.note(id, term, reading{shown: time.UnixMicro(field(0)), asked: asked, answered: time.Now()})
	t.followers.change(id, term, func(f *follower) {
		f.disk, f.reported = disk.State{LogEnd: field(1), Free: field(2), Reserve: field(3), Floor: field(4)}, true
	})
	return answer[:at], nil
}
