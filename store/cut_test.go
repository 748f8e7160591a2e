package store_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

func TestALoneLogNeverDestroysItsEnd(t *testing.T) {
	const frame, first = entryHeader + sampleSize, sampleEntries - samplePerSegment + 1
	for name, c := range map[string]struct {
		entry int // within the last segment
		spoil func(frame []byte)
		isRot bool
	}{
		"a bit before whole entries": {0, func(f []byte) { f[20] ^= 1 }, true},
		"a size before whole ones":   {1, func(f []byte) { f[10] ^= 1 }, true},
		"a bit in the last entry":    {2, func(f []byte) { f[20] ^= 1 }, false},
		"an entry that is blank":     {1, func(f []byte) { clear(f) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			writeSample(t, dir, 1, first-1, false)
			path := filepath.Join(dir, store.LogFile{Kind: store.KindSegment, First: first}.Name())
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			end := data[segmentHeader+c.entry*frame : segmentHeader+samplePerSegment*frame]
			c.spoil(end[:frame])
			require.NoError(t, os.WriteFile(path, data, 0o600))

			var cut store.Cut
			leniency := store.Leniency{Tolerate: func(*store.Entry) bool { return false }, BeforeCut: func(c store.Cut) error { cut = c; return nil }}
			if c.isRot {
				before := snapshot(t, dir)
				_, _, err := store.OpenWith(faultfs.New(), dir, leniency)
				require.ErrorContains(t, err, "is no torn write")
				require.Equal(t, before, snapshot(t, dir))
				folder, err := store.OpenFolder(store.OS{}, dir)
				require.NoError(t, err)
				require.ErrorContains(t, folder.Walk(nil, func(*store.Entry) error { return nil }), "is no torn write")
				leniency.Cut = true
			}
			s, _, err := store.OpenWith(faultfs.New(), dir, leniency)
			require.NoError(t, err)
			require.EqualValues(t, first-1+c.entry, s.Last().Index)
			require.NoError(t, s.Close())

			folder, err := store.OpenFolder(store.OS{}, dir)
			require.NoError(t, err)
			require.Len(t, cut.Kept, 1)
			require.Equal(t, cut.Kept, folder.Kept)
			kept, err := os.ReadFile(cut.Kept[0])
			require.NoError(t, err)
			require.Equal(t, end, kept)
		})
	}
}
