package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// cutSuffix ends the name of a file with bytes that were cut off the log. Nothing reads or deletes one.
const cutSuffix = ".cut"

// spareAfterKeeping is the least room that a copy which is not needed must leave.
const spareAfterKeeping = 1 << 20

// Cut is what Open has found after the last whole entry, and is about to cut off.
type Cut struct {
	// Reach is how far the log went, if the bytes may be rot in acknowledged entries.
	// It is zero if they look like a torn write.
	Reach Reach
	// Kept is the paths of their copies.
	Kept []string
}

// leftover is the part of a segment's file after the last whole entry.
type leftover struct {
	file   LogFile
	offset int64
}

// leftovers finds them among the folder's files.
func (s *Store) leftovers(names []string) (found []leftover) {
	open := s.newest()
	for _, name := range names {
		switch file, ok := ParseLogFile(name); {
		case !ok || file.Kind != KindSegment:
		case file.First == open.First && open.bounds != nil:
			found = append(found, leftover{file, s.last.End() - open.Position})
		case file.First > s.last.Index:
			found = append(found, leftover{file, segmentHeaderSize})
		}
	}
	return found
}

// prepareCut tells what the leftovers are, and keeps those that may be the only copy of something acknowledged.
func (s *Store) prepareCut(leftovers []leftover, leniency Leniency) error {
	alone := leniency.Tolerate != nil
	if leniency.BeforeCut == nil && !alone && !leniency.Keep {
		return nil
	}
	found, err := s.remnant(leftovers)
	if err != nil {
		return err
	}
	if found.rot != nil && alone && !leniency.Cut {
		return found.rot
	}
	var cut Cut
	if found.Index > s.last.Index && !leniency.Cut {
		cut.Reach = found.Reach
	}
	if alone || leniency.Keep || cut.Reach.Index > 0 {
		for _, l := range leftovers {
			path, err := s.keep(l, alone || leniency.Keep)
			if err != nil {
				return err
			}
			if path != "" {
				cut.Kept = append(cut.Kept, path)
			}
		}
	}
	if leniency.BeforeCut == nil || cut.Reach.Index == 0 && cut.Kept == nil {
		return nil
	}
	return leniency.BeforeCut(cut)
}

// keep copies a leftover, without the zeros at its end, to a file that is named by its content.
// It returns "" if there is nothing else, or if the copy is not needed and space is short.
func (s *Store) keep(l leftover, needed bool) (path string, err error) {
	from, err := s.fs.OpenFile(s.path(KindSegment, l.file.First), os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer from.Close()
	size, sum, err := written(io.NewSectionReader(from, l.offset, 1<<32))
	if err != nil || size == 0 {
		return "", err
	}
	if free, err := s.fs.Free(s.dir); !needed && (err != nil || free < 2*size+spareAfterKeeping) {
		return "", err
	}
	path = filepath.Join(s.dir, fmt.Sprintf("%s.%d.%08x%s", l.file.Name(), l.offset, sum, cutSuffix))
	to, err := s.fs.OpenFile(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(io.NewOffsetWriter(to, 0), io.NewSectionReader(from, l.offset, size))
	if err == nil {
		err = to.Sync()
	}
	if err = errors.Join(err, to.Close()); err != nil {
		return "", err
	}
	return path, s.fs.SyncDir(s.dir)
}

// written returns where the last byte that is not zero ends, and a checksum of all bytes.
func written(content io.Reader) (size int64, sum uint32, err error) {
	in := bufio.NewReaderSize(content, 256<<10)
	for offset := int64(0); err == nil; {
		var piece []byte
		piece, err = in.Peek(in.Size())
		if n := len(bytes.TrimRight(piece, "\x00")); n > 0 {
			size = offset + int64(n)
		}
		offset, sum = offset+int64(len(piece)), Checksum(sum, piece)
		_, _ = in.Discard(len(piece)) // they are in the buffer
	}
	return size, sum, unlessShort(err)
}
