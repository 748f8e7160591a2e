package raftlog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
)

func TestSegmentsStretchWithTheCheckpointUpToALimit(t *testing.T) {
	for checkpoint, want := range map[int64]int64{1 << 10: 1 << 20, 1 << 20: 4 << 20, 3 << 30: 2 << 30} {
		var s segmenter
		s.resize(1<<20, fsm.Liabilities{Checkpoint: checkpoint})
		require.Equal(t, want, s.size.Load())
	}
}
