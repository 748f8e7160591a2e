package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/store"
)

func openSample(t *testing.T, fsys store.FS) (s *store.Store, dir string, log []store.Entry) {
	dir = t.TempDir()
	log = writeSample(t, dir, 1, 2*samplePerSegment+1, true)
	s, _, err := store.Open(fsys, dir)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s, dir, log
}

func firstSegment(dir string) string {
	return filepath.Join(dir, store.LogFile{Kind: store.KindSegment, First: 1}.Name())
}

func requireRead(t *testing.T, s *store.Store, want store.Entry) {
	t.Helper()
	reader := s.Reader()
	require.Nil(t, reader.Cached(want.Position, len(want.Data)), "the read must reach the file")
	data, err := reader.Read(want.Position, len(want.Data))
	require.NoError(t, err)
	require.Equal(t, want.Data, data)
}

func TestReadsFollowASegmentThatIsWrittenAnew(t *testing.T) {
	s, _, log := openSample(t, store.OS{})
	old := log[sampleEntries-samplePerSegment]
	require.NoError(t, s.Truncate(old.Index+1)) // which also empties the memory
	requireRead(t, s, old)

	require.NoError(t, s.Truncate(old.Index))
	entries := []store.Entry{{Index: old.Index, Term: 2, Data: filler(old.Index, 2, sampleSize), StartsSegment: true}, {Index: old.Index + 1, Term: 2}}
	require.NoError(t, s.Append(entries))
	require.NoError(t, s.Truncate(old.Index+1))
	require.NotEqual(t, old.Data, entries[0].Data)
	requireRead(t, s, entries[0])
}

func TestReadsNoticeThatTheirSegmentWasDeleted(t *testing.T) {
	s, dir, log := openSample(t, store.OS{})
	requireRead(t, s, log[0])
	require.NoError(t, os.Remove(firstSegment(dir)))
	reader := s.Reader()
	require.Eventually(t, func() bool {
		_, err := reader.Read(log[0].Position, sampleSize)
		_, noticed := errors.AsType[*store.DamageError](err)
		return noticed
	}, 30*time.Second, 10*time.Millisecond)
}

// stallingFS holds up the opening of the file at path.
type stallingFS struct {
	store.OS
	path             string
	stalled, release chan struct{}
}

func (f *stallingFS) OpenFile(path string, flag int) (store.File, error) {
	if path == f.path {
		close(f.stalled)
		<-f.release
	}
	return f.OS.OpenFile(path, flag)
}

func TestReadsPassASegmentThatIsSlowToOpen(t *testing.T) {
	fsys := &stallingFS{stalled: make(chan struct{}), release: make(chan struct{})}
	s, dir, log := openSample(t, fsys)
	fsys.path = firstSegment(dir)
	slow := make(chan error)
	go func() {
		reader := s.Reader()
		_, err := reader.Read(log[0].Position, sampleSize)
		slow <- err
	}()
	<-fsys.stalled
	requireRead(t, s, log[samplePerSegment])
	close(fsys.release)
	require.NoError(t, <-slow)
}
