package store_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/store"
)

const (
	sampleEntries    = 12
	samplePerSegment = 3
	sampleSize       = 100
)

// writeSample fills dir with four segments. The marker knows the entries up to
// marked, and the segments that those allow are sealed if seal is set.
func writeSample(t require.TestingT, dir string, term, marked uint64, seal bool) (log []store.Entry) {
	s, _, err := store.Open(faultfs.New(), dir)
	require.NoError(t, err)
	defer s.Close()
	for index := uint64(1); index <= sampleEntries; index++ {
		entries := []store.Entry{{Index: index, Term: term, Data: filler(index, term, sampleSize), StartsSegment: index%samplePerSegment == 1}}
		require.NoError(t, s.Append(entries))
		if log = append(log, entries[0]); index > marked {
			continue
		}
		require.NoError(t, s.Sync(index))
		require.NoError(t, s.Mark(index))
		if seal && index > 1 && entries[0].StartsSegment {
			first := log[index-1-samplePerSegment]
			open := store.NewOpenIndex(store.Segment{First: first.Index, Position: first.Position - entryHeader - segmentHeader})
			require.NoError(t, s.Seal(open, &store.Checkpoint{Last: log[index-2], Segments: append(s.Sealed(), open.Segment)}))
		}
	}
	return log
}

func snapshot(t require.TestingT, dir string) map[string]string {
	names, err := store.OS{}.ReadDir(dir)
	require.NoError(t, err)
	files := map[string]string{}
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		files[name] = string(data)
	}
	return files
}

// spoil flips a bit of a file, cuts it or deletes it, and returns the first byte affected.
func spoil(t *rapid.T, path string) int {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	at := rapid.IntRange(0, len(data)-1).Draw(t, "at")
	switch rapid.SampledFrom([]string{"flip", "flip", "cut", "delete"}).Draw(t, "how") {
	case "flip":
		data[at] ^= 1 << rapid.IntRange(0, 7).Draw(t, "bit")
	case "cut":
		data = data[:at]
	case "delete":
		require.NoError(t, os.Remove(path))
		return 0
	}
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return at
}

func checkInNewDir(t *testing.T, property func(t *rapid.T, dir string)) {
	rapid.Check(t, func(rt *rapid.T) {
		dir := t.TempDir()
		defer os.RemoveAll(dir)
		property(rt, dir)
	})
}

// The same bad bytes are a torn write above the synced index, and damage below it.
func TestTornWriteOrDamage(t *testing.T) {
	checkInNewDir(t, func(t *rapid.T, dir string) {
		// Starting a segment marks all before it, so only the last can be torn.
		const lastSegment = sampleEntries - samplePerSegment + 1
		marked := rapid.Uint64Range(lastSegment-1, sampleEntries).Draw(t, "marked")
		writeSample(t, dir, 1, marked, false)
		first := rapid.SampledFrom([]uint64{1, 4, 7, lastSegment, lastSegment, lastSegment}).Draw(t, "segment")
		path := filepath.Join(dir, store.LogFile{Kind: store.KindSegment, First: first}.Name())
		// Past the last entry are only zeros, whose loss changes nothing.
		bad := min(first+uint64(max(spoil(t, path)-segmentHeader, 0)/(entryHeader+sampleSize)), sampleEntries+1)
		before := snapshot(t, dir)

		s, _, err := store.Open(faultfs.New(), dir)
		if bad <= marked {
			var damage *store.DamageError
			require.ErrorAs(t, err, &damage)
			require.Equal(t, bad, damage.Entry)
			require.Equal(t, before, snapshot(t, dir), "a damaged log must be left as it is")
			return
		}
		require.NoError(t, err)
		defer s.Close()
		require.Equal(t, bad-1, s.Last().Index)
		require.NoError(t, s.Append([]store.Entry{{Index: bad, Term: 2}}))
	})
}

func checkFolder(t require.TestingT, dir string) (paths []string) {
	folder, err := store.OpenFolder(store.OS{}, dir)
	require.NoError(t, err)
	faults, err := folder.Check(nil, nil)
	require.NoError(t, err)
	for _, fault := range faults {
		paths = append(paths, fault.Path)
	}
	return paths
}

func TestDamageIsNamedAndNeverRead(t *testing.T) {
	checkInNewDir(t, func(t *rapid.T, dir string) {
		log := writeSample(t, dir, 1, sampleEntries, true)
		require.Empty(t, checkFolder(t, dir))
		s, _, err := store.Open(faultfs.New(), dir)
		require.NoError(t, err)
		defer s.Close()
		folder, err := store.OpenFolder(store.OS{}, dir)
		require.NoError(t, err)
		// Without the newest checkpoint, its segment merely looks not yet sealed.
		files := slices.DeleteFunc(folder.Files, func(f store.LogFile) bool { return f.Kind == store.KindCheckpoint && f.First == 10 })
		path := folder.Path(rapid.SampledFrom(files).Draw(t, "file"))
		spoil(t, path)

		require.Equal(t, []string{path}, checkFolder(t, dir))
		for _, want := range log {
			got, err := s.Entry(want.Index)
			if err == nil {
				require.Equal(t, want.Data, got.Data)
				continue
			}
			var damage *store.DamageError
			require.ErrorAs(t, err, &damage)
			require.Equal(t, path, damage.Path)
		}
	})
}

func TestSegmentOfAnotherLogIsFound(t *testing.T) {
	for _, first := range []uint64{1, 4, 10} {
		ours, theirs := t.TempDir(), t.TempDir()
		writeSample(t, ours, 1, sampleEntries, true)
		writeSample(t, theirs, 2, sampleEntries, true)
		name := store.LogFile{Kind: store.KindSegment, First: first}.Name()
		require.NoError(t, os.Rename(filepath.Join(theirs, name), filepath.Join(ours, name)))
		require.Equal(t, []string{filepath.Join(ours, name)}, slices.Compact(checkFolder(t, ours)))
	}
}

func TestOneMarkerSlotIsEnough(t *testing.T) {
	for _, spoiled := range [][]int{{10}, {4096 + 10}, {10, 4096 + 10}} {
		dir := t.TempDir()
		writeSample(t, dir, 1, sampleEntries, true)
		path := filepath.Join(dir, store.MarkerName)
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, at := range spoiled {
			data[at]++
		}
		require.NoError(t, os.WriteFile(path, data, 0o600))
		s, _, err := store.Open(faultfs.New(), dir)
		if len(spoiled) == 2 {
			require.ErrorContains(t, err, path+" is damaged")
			continue
		}
		require.NoError(t, err)
		require.EqualValues(t, sampleEntries, s.Last().Index)
		require.NoError(t, s.Close())
	}
}

// A second fsync could report success for pages that the first one lost.
func TestNothingIsWrittenAfterAFailedSync(t *testing.T) {
	fs := faultfs.New()
	s, _, err := store.Open(fs, t.TempDir())
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Append([]store.Entry{{Index: 1, Term: 1}}))
	fs.Set(faultfs.Faults{On: faultfs.Sync, Err: syscall.EIO})
	require.ErrorIs(t, s.Sync(1), syscall.EIO)
	fs.Set(faultfs.Faults{})
	ops := fs.Ops()
	require.ErrorIs(t, s.Sync(1), syscall.EIO)
	require.ErrorIs(t, s.Append([]store.Entry{{Index: 2, Term: 1}}), syscall.EIO)
	require.ErrorIs(t, s.Truncate(1), syscall.EIO)
	require.Equal(t, ops, fs.Ops())
	require.Zero(t, s.Synced())
}

func TestAppendRefusesWhatDoesNotContinueTheLog(t *testing.T) {
	theirs := writeSample(t, t.TempDir(), 3, 0, false)
	frames, err := store.EncodeEntries(theirs[1:2])
	require.NoError(t, err)
	foreign, err := store.DecodeEntries(frames)
	require.NoError(t, err)
	for name, e := range map[string]store.Entry{
		"a gap": {Index: 3, Term: 2}, "a repeat": {Index: 1, Term: 2}, "an older term": {Index: 2, Term: 1}, "another history": foreign[0],
	} {
		s, _, err := store.Open(faultfs.New(), t.TempDir())
		require.NoError(t, err)
		require.NoError(t, s.Append([]store.Entry{{Index: 1, Term: 2}}))
		require.Error(t, s.Append([]store.Entry{e}), name)
		require.EqualValues(t, 1, s.Last().Index, name)
		require.NoError(t, s.Close())
	}
	frames[len(frames)-1]++
	_, err = store.DecodeEntries(frames)
	require.Error(t, err)
}

// Clients name positions, so any number can arrive.
func TestPositionsOutsideTheLog(t *testing.T) {
	s, _, err := store.Open(faultfs.New(), t.TempDir())
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Append([]store.Entry{{Index: 1, Term: 1, Data: filler(1, 1, sampleSize)}}))
	reader, last := s.Reader(), s.Last()
	for _, position := range []int64{math.MinInt64, -1, last.End() - 8, last.End(), math.MaxInt64 - 4, math.MaxInt64} {
		_, err := reader.Read(position, 9)
		require.ErrorIs(t, err, store.ErrNotFound, "position %d", position)
	}
}
