package raftlog

import (
	"bytes"
	"slices"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
)

// FuzzPeerWire takes its input as each binary payload, and as an address.
func FuzzPeerWire(f *testing.F) {
	request := &raft.AppendEntriesRequest{Term: 2, PrevLogEntry: 7, Entries: []*raft.Log{
		{Term: 2, Extensions: []byte{1, 2, 3, 4}, Data: []byte("entry")}, {Term: 2, Type: raft.LogNoop, Extensions: make([]byte, 4)},
	}}
	payload := slices.Concat(encodeAppend(request, 7)...)
	f.Add(payload)
	f.Add(encodeAppendAnswer(&raft.AppendEntriesResponse{Term: 2, LastLog: 9, Success: true}))
	f.Add([]byte(address{hostPort: "mq-1:10912", moved: true, observer: true}.encode("n1")))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bounded(t, len(data), 2*bytesPerRequest, func() {
			if request, err := decodeAppend(data); err == nil {
				require.True(t, bytes.HasPrefix(data, slices.Concat(encodeAppend(request, request.LeaderCommitIndex)...)))
			}
		})
		var answer, again raft.AppendEntriesResponse
		if decodeAppendAnswer(data, &answer) == nil {
			require.NoError(t, decodeAppendAnswer(encodeAppendAnswer(&answer), &again))
			require.Equal(t, answer, again)
		}
		decoded := decodeAddress(raft.ServerAddress(data))
		require.Equal(t, decoded, decodeAddress(decoded.encode("n0")))
	})
}
