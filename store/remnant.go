package store

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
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

// remnant is what the bytes after the last whole entry show.
type remnant struct {
	// Reach is how far the log may once have gone. That is no proof: a torn write can leave the same.
	Reach
	// rot is set if the next entry is damaged in a way that no torn write explains.
	rot error
}

func (s *Store) remnant(leftovers []leftover) (remnant, error) {
	found := remnant{Reach: s.last.Reach()}
	for _, l := range leftovers {
		path := s.path(KindSegment, l.file.First)
		f, err := s.fs.OpenFile(path, os.O_RDONLY)
		if err != nil {
			return found, err
		}
		var rotten bool
		found.Reach, rotten, err = s.searchFrames(f, l.offset, found.Reach)
		if err = errors.Join(err, f.Close()); err != nil {
			return found, err
		}
		if next := s.last.Index + 1; rotten {
			detail := fmt.Sprintf("entry %d fails its checksum, and is no torn write: nothing of it is blank, and whole entries follow it", next)
			found.rot = &DamageError{Path: path, Detail: detail, Entry: next}
		}
	}
	return found, nil
}

// isRot reports whether the bytes from start to end were wholly written, and are the entry
// before the whole one that follows them. A body that only looks like an entry is not.
func isRot(f File, start, end int64, follows *Entry) (bool, error) {
	if end-start < entryHeaderSize || end-start > entryHeaderSize+MaxEntrySize {
		return false, nil
	}
	frame := make([]byte, end-start)
	_, err := f.ReadAt(frame, start)
	precedes := be.Uint32(frame) == follows.previousSum || frameSize(frame) == len(frame)
	return precedes && frame[0] != 0 && frame[len(frame)-1] != 0 && !looksTorn(frame, start), err
}

// searchFrames extends reach by the frames of f from start on. It tries every
// byte, since the size in a damaged header leads nowhere. rotten is as isRot says
// of the entry after the last whole one.
func (s *Store) searchFrames(f File, start int64, reach Reach) (_ Reach, rotten bool, _ error) {
	size, err := f.Size()
	if err != nil {
		return reach, false, err
	}
	in := bufio.NewReaderSize(io.NewSectionReader(f, start, max(size-start, 0)), 256<<10)
	for offset := start; ; {
		header, err := in.Peek(entryHeaderSize)
		if err != nil {
			return reach, rotten, unlessShort(err)
		}
		index, length := be.Uint64(header[16:]), int64(frameSize(header))
		isNext := offset == start && (index == s.last.Index+1 || be.Uint32(header[4:]) == s.last.sum)
		isLater := index > reach.Index && index-reach.Index < maxRemnant && string(header[13:16]) == "\x00\x00\x00"
		step := int64(1)
		if (isNext || isLater) && length <= min(size-offset, entryHeaderSize+MaxEntrySize) {
			frame := make([]byte, length)
			if _, err := f.ReadAt(frame, offset); err != nil {
				return reach, rotten, err
			}
			e, _, whole := decodeEntry(frame, 0)
			if whole && index == s.last.Index+2 {
				if rotten, err = isRot(f, start, offset, &e); err != nil {
					return reach, false, err
				}
			}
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
