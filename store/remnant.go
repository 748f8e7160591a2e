package store

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
)

const (
	// sectorSize is the least that a disk loses of a write.
	sectorSize = 512
	// maxPlainZeros is how many zeros an entry may well start or end with.
	maxPlainZeros = 16
	// maxRemnant is more entries than the marker is ever behind. It keeps chance
	// bytes from being read as a frame.
	maxRemnant = 1 << 24
)

// Reach says where a log ends.
type Reach struct{ Term, Index uint64 }

// Compare orders logs as an election does.
func (r Reach) Compare(other Reach) int {
	return cmp.Or(cmp.Compare(r.Term, other.Term), cmp.Compare(r.Index, other.Index))
}

// Reach returns where a log ends whose last entry this is.
func (e Entry) Reach() Reach { return Reach{e.Term, e.Index} }

// remnant looks at the bytes after the last whole entry for signs that the log
// once went further, and returns how far. They are no proof: a torn write can
// leave the same. names is the folder's files.
func (s *Store) remnant(names []string) (Reach, error) {
	reach, open := s.last.Reach(), s.newest()
	for _, name := range names {
		file, ok := ParseLogFile(name)
		offset := int64(segmentHeaderSize)
		switch {
		case !ok || file.Kind != KindSegment:
			continue
		case file.First == open.First && open.bounds != nil:
			offset = s.last.End() - open.Position
		case file.First <= s.last.Index:
			continue
		}
		f, err := s.fs.OpenFile(s.path(KindSegment, file.First), os.O_RDONLY)
		if err != nil {
			return reach, err
		}
		reach, err = s.searchFrames(f, offset, reach)
		if err = errors.Join(err, f.Close()); err != nil {
			return reach, err
		}
	}
	return reach, nil
}

// searchFrames extends reach by the frames of f from start on. It tries every
// byte, since the size in a damaged header leads nowhere.
func (s *Store) searchFrames(f File, start int64, reach Reach) (Reach, error) {
	size, err := f.Size()
	if err != nil {
		return reach, err
	}
	in := bufio.NewReaderSize(io.NewSectionReader(f, start, max(size-start, 0)), 256<<10)
	for offset := start; ; {
		header, err := in.Peek(entryHeaderSize)
		if err != nil {
			return reach, unlessShort(err)
		}
		index, length := be.Uint64(header[16:]), int64(frameSize(header))
		isNext := offset == start && (index == s.last.Index+1 || be.Uint32(header[4:]) == s.last.sum)
		isLater := index > reach.Index && index-reach.Index < maxRemnant && string(header[13:16]) == "\x00\x00\x00"
		step := int64(1)
		if (isNext || isLater) && length <= min(size-offset, entryHeaderSize+MaxEntrySize) {
			frame := make([]byte, length)
			if _, err := f.ReadAt(frame, offset); err != nil {
				return reach, err
			}
			e, _, whole := decodeEntry(frame, 0)
			if whole && isLater {
				reach, step = Reach{max(reach.Term, e.Term), e.Index}, length
			} else if isNext && !whole && !looksTorn(frame, offset) {
				reach = Reach{max(reach.Term, e.Term), reach.Index + 1}
			}
		}
		_, _ = in.Discard(int(step)) // the next Peek meets any fault
		offset += step
	}
}

// looksTorn reports whether a sector of the bytes at an offset in a segment may
// never have been written, which leaves zeros.
func looksTorn(b []byte, offset int64) bool {
	for size := sectorSize - int(offset%sectorSize); len(b) > 0; size = sectorSize {
		size = min(size, len(b))
		if size > maxPlainZeros && bytes.Count(b[:size], []byte{0}) == size {
			return true
		}
		b = b[size:]
	}
	return false
}
