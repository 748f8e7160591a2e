package store

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"os"
	"slices"
	"testing"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
)

// mendFrames gives a run of frames the checksums that it would have if it had been written so.
func mendFrames(frames []byte, chained bool) {
	for previous := uint32(0); len(frames) >= entryHeaderSize && frameSize(frames) <= len(frames); frames = frames[frameSize(frames):] {
		if chained {
			be.PutUint32(frames[4:], previous)
		}
		previous = Checksum(0, frames[4:frameSize(frames)])
		be.PutUint32(frames, previous)
	}
}

// FuzzLogFiles takes its input as the content of a segment, a checkpoint and a marker, with true checksums.
func FuzzLogFiles(f *testing.F) {
	first, second := Entry{Index: 1, Term: 1, Data: []byte("first")}, Entry{Index: 2, Term: 3, Kind: 2}
	f.Add(second.appendFrame(first.appendFrame(nil)))
	for _, file := range [][]byte{
		bytes.Join((&Checkpoint{Last: first, Segments: []Segment{{First: 1}}, State: []byte("{}")}).encode(), nil), marker{base: 1, synced: 9, committed: 8}.encode(2),
	} {
		f.Add(file[preambleSize : len(file)-4])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bounded(t, len(data), 2*MaxEntrySize, func() { checkSegmentContent(t, slices.Clone(data)) })
		fuzztest.Bounded(t, len(data), 0, func() { checkCheckpointContent(t, slices.Clone(data)) })
		if m, serial, err := decodeMarker("marker", appendSum(append(appendPreamble(nil, kindMarker), data...))); err == nil {
			again, _, err := decodeMarker("marker", m.encode(serial))
			require.NoError(t, err)
			require.Equal(t, m, again)
		}
	})
}

func checkSegmentContent(t *testing.T, frames []byte) {
	mendFrames(frames, true)
	reader, whole := frameReader{in: bytes.NewReader(frames)}, 0
	var last Entry
	for {
		e, ok, err := reader.next(&last, int64(whole))
		require.NoError(t, err)
		if !ok {
			break
		}
		last, whole = e, int(e.End())
	}
	_, _ = DecodeEntries(frames) // it may fail after the entries that follow on
	entries, err := DecodeEntries(frames[:whole])
	require.NoError(t, err)
	require.Len(t, entries, int(last.Index))

	verify := func(upTo uint64) string {
		fault, err := checkSegment(bufio.NewReader(io.MultiReader(bytes.NewReader(segmentHeader(&Entry{})), bytes.NewReader(frames))), 1, upTo, new(Entry))
		require.NoError(t, err)
		return fault
	}
	require.Empty(t, verify(last.Index))
	if whole > 0 {
		frames[int(last.Term%uint64(whole))] ^= 1
		require.NotEmpty(t, verify(last.Index), "a changed bit is noticed")
	}
}

func checkCheckpointContent(t *testing.T, content []byte) {
	if len(content) >= 12 {
		mendFrames(content[min(12+16*int(be.Uint32(content[8:])), len(content)):], false)
	}
	c, err := DecodeCheckpoint(appendSum(append(appendPreamble(nil, KindCheckpoint), content...)))
	if err != nil {
		return
	}
	again, err := DecodeCheckpoint(bytes.Join(c.encode(), nil))
	require.NoError(t, err)
	require.Equal(t, c, again)
}

// FuzzIndex makes every lookup in an index file whose pages have true checksums.
func FuzzIndex(f *testing.F) {
	index := NewOpenIndex(Segment{First: 1})
	index.Runs[1], index.Runs[2] = &Run{First: 5, Slots: []Slot{{Position: 64, Size: 9, Tag: 1}, {Position: 73, Size: 9}}}, &Run{}
	index.AddKey(1, 73)
	content := index.encode(segment{Segment: index.Segment, bounds: []uint32{32, 82}})[:128]
	f.Add(content, uint32(1), uint16(5))
	for at := preambleSize; at < 64; at += 4 { // each count in turn is a lie
		f.Add(slices.Concat(content[:at], []byte{0x10}, content[at+1:]), uint32(1), uint16(73))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte, id uint32, n uint16) {
		pages, err := lru.New[pageKey, []byte](16)
		require.NoError(t, err)
		s := &Store{fs: OS{}, dir: dir, pages: pages, segments: []segment{{Segment: index.Segment}}, last: Entry{Index: 1, Position: math.MaxUint32}}
		file := paginate(content, 1)
		require.NoError(t, os.WriteFile(s.path(KindIndex, 1), file, 0o600))
		fuzztest.Bounded(t, len(file), 2*MaxEntrySize, func() {
			_, errEnds := s.QueueEnds(index.Segment)
			_, errFind := s.Find(index.Segment, id, 1<<62, 100)
			_, errOffset := s.OffsetAt(id, int64(n))
			_, errEntries := s.readEntries(s.segments[0], 1+uint64(n%4), int(n))
			run, errRun := s.Run(index.Segment, id)
			slots, errSlots := s.Slots(id, int64(n), 8)
			for _, err := range []error{errEnds, errFind, errOffset, errEntries, errRun, errSlots} {
				if err != nil && !isDamage(err) {
					require.ErrorIs(t, err, ErrNotFound)
				}
			}
			if errRun == nil && errSlots == nil {
				require.Equal(t, run.Slots[int64(n)-run.First:][:len(slots)], slots)
			}
			_, _ = checkIndex(bytes.NewReader(file), 1) // a file that is too short ends it with an error
		})
	})
}
