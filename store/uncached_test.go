package store_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/store"
)

// A member changes its role at any byte, so both handles extend one file in turn.
func TestUncachedWritesMixWithCachedOnes(t *testing.T) {
	const ahead = 5000 // also a size of write, so that one handle fills the other's zeros exactly
	path := filepath.Join(t.TempDir(), "file")
	rapid.Check(t, func(t *rapid.T) {
		var handles []store.File
		for _, flag := range []int{os.O_CREATE | os.O_TRUNC, store.Uncached} {
			f, err := store.OS{}.OpenFile(path, os.O_RDWR|flag)
			require.NoError(t, err)
			defer f.Close()
			handles = append(handles, f)
		}
		var want []byte
		for step := range rapid.IntRange(1, 8).Draw(t, "steps") {
			size := rapid.OneOf(rapid.IntRange(1, 20000), rapid.Just(4096-len(want)%4096), rapid.Just(ahead)).Draw(t, "size")
			data, zeros := bytes.Repeat([]byte{byte(step + 1)}, size), make([]byte, rapid.SampledFrom([]int{0, ahead}).Draw(t, "zeros"))
			n, err := handles[rapid.IntRange(0, 1).Draw(t, "handle")].WriteAt(append(data, zeros...), int64(len(want)))
			require.NoError(t, err)
			require.Equal(t, size+len(zeros), n)
			want = append(want, data...)

			got, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, bytes.Equal(want, bytes.TrimRight(got, "\x00")), "the content differs after write %d", step)
		}
	})
}

func TestUncachedWriteKeepsARepairOfItsBlock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte("rot "), 0o600))
	cached, err := store.OS{}.OpenFile(path, os.O_RDWR)
	require.NoError(t, err)
	defer cached.Close()
	uncached, err := store.OS{}.OpenFile(path, os.O_RDWR|store.Uncached)
	require.NoError(t, err)
	defer uncached.Close()
	write := func(f store.File, text string, offset int64) {
		_, err := f.WriteAt([]byte(text), offset)
		require.NoError(t, err)
	}
	write(uncached, "two ", 4)
	write(cached, "one ", 0)
	write(uncached, "three", 8)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "one two three", string(bytes.TrimRight(data, "\x00")))
}
