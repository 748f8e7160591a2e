package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyALogOfSmallWritesIsPadded(t *testing.T) {
	const total = 32 << 20
	for name, c := range map[string]struct {
		sizes       []int
		least, most float64 // zeros for each byte of the log
	}{
		"lone sends":               {[]int{1200}, 0.98, 1.02},
		"bursts":                   {[]int{48 << 10}, 0, 0},
		"a lone send, then a rush": {[]int{1200, 300 << 10}, 0, 0.01},
	} {
		var p padding
		var offset, padded int
		for i := 0; offset < total; i++ {
			size := c.sizes[i%len(c.sizes)]
			padded += len(p.after(int64(offset), size))
			offset += size
		}
		require.GreaterOrEqual(t, float64(padded)/total, c.least, name)
		require.LessOrEqual(t, float64(padded)/total, c.most, name)
	}
}

func TestAGatheredWriteTakesAnyNumberOfParts(t *testing.T) {
	var parts [][]byte
	for i := range 3000 {
		parts = append(parts, bytes.Repeat([]byte{byte(1 + i%255)}, i%7))
	}
	for _, flag := range []int{0, Uncached} {
		path := filepath.Join(t.TempDir(), "file")
		f, err := OS{}.OpenFile(path, os.O_RDWR|os.O_CREATE|flag)
		require.NoError(t, err)
		require.NoError(t, writeGathered(f, parts, 5))
		require.NoError(t, f.Close())
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, append(make([]byte, 5), bytes.Join(parts, nil)...), bytes.TrimRight(got, "\x00"))
		require.ErrorContains(t, writeGathered(f, parts, 0), "closed")
	}
}
