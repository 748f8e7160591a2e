package store_test

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/store"
)

// blockFS makes an uncached write what it is on Linux: the start of the block is
// read and written back. It calls between in between.
type blockFS struct {
	store.OS
	between func()
}

func (b *blockFS) OpenFile(path string, flag int) (store.File, error) {
	f, err := b.OS.OpenFile(path, flag&^store.Uncached)
	if err != nil || flag&store.Uncached == 0 {
		return f, err
	}
	return blockFile{f, b}, nil
}

type blockFile struct {
	store.File
	fs *blockFS
}

func (f blockFile) WriteAt(b []byte, offset int64) (int, error) {
	head := make([]byte, offset%4096)
	if _, err := f.ReadAt(head, offset-int64(len(head))); err != nil {
		return 0, err
	}
	f.fs.between()
	_, err := f.File.WriteAt(append(head, b...), offset-int64(len(head)))
	return len(b), err
}

// copySource is a peer that has one segment.
type copySource []byte

func (c copySource) Open(_ store.LogFile, offset int64) (io.Reader, uint64) {
	return bytes.NewReader(c[offset:]), math.MaxUint64
}

func TestAppendDoesNotUndoARepairOfItsBlock(t *testing.T) {
	t.Parallel()
	segment, leaderDir, dir := store.LogFile{Kind: store.KindSegment, First: 1}, t.TempDir(), t.TempDir()
	leader, _, err := store.Open(store.OS{}, leaderDir)
	require.NoError(t, err)
	defer leader.Close()
	entries := []store.Entry{{Index: 1, Term: 1, Data: []byte("first")}, {Index: 2, Term: 1, Data: []byte("second")}}
	require.NoError(t, leader.Append(entries))
	whole, err := os.ReadFile(filepath.Join(leaderDir, segment.Name()))
	require.NoError(t, err)

	fsys := &blockFS{}
	follower, _, err := store.Open(fsys, dir)
	require.NoError(t, err)
	defer follower.Close()
	require.NoError(t, follower.Append(entries[:1]))
	rotten := bytes.Replace(whole[:entries[0].End()], []byte("first"), []byte("worst"), 1)
	require.NoError(t, os.WriteFile(filepath.Join(dir, segment.Name()), rotten, 0o600))

	var mendErr error
	mended := make(chan struct{})
	fsys.between = func() {
		go func() {
			defer close(mended)
			mendErr = follower.Mend(1, 1, []store.Source{copySource(whole)})
		}()
		select {
		case <-mended:
		case <-time.After(200 * time.Millisecond): // it is waiting its turn
		}
	}
	entries[1].Expected = entries[1].Sum()
	require.NoError(t, follower.Append(entries[1:]))
	<-mended
	require.NoError(t, mendErr)
	require.NoError(t, store.Verify(store.OS{}, dir, segment, 2, nil))
}
