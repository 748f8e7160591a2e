package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

// LogFile names a segment, an index or a checkpoint.
type LogFile struct {
	Kind FileKind
	// First is the first entry of the segment, which a checkpoint precedes.
	First uint64
}

// Name returns the file's name in the data folder.
func (f LogFile) Name() string { return fmt.Sprintf("%020d.%s", f.First, f.Kind) }

// ParseLogFile reverses Name.
func ParseLogFile(name string) (f LogFile, ok bool) {
	f.Kind, f.First, ok = parseName(name)
	return f, ok
}

// Verify reads a whole file and returns a *DamageError unless all of it is as it
// was written. For a segment, last is the index of the last entry to expect, and
// anything after that is ignored. pace, if not nil, is told of each piece read,
// and may sleep or end the work with an error.
func Verify(fsys FS, dir string, file LogFile, last uint64, pace func(bytes int) error) error {
	return verify(fsys, dir, file, last, pace, new(Entry))
}

// verify also sets end to what a segment's header would say of the entry last.
func verify(fsys FS, dir string, file LogFile, last uint64, pace func(bytes int) error, end *Entry) error {
	path := filepath.Join(dir, file.Name())
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return asDamage(path, err)
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return err
	}
	fault, err := check(pacedReader{io.NewSectionReader(f, 0, size), pace}, file, last, end)
	if err == nil && fault != "" {
		return damaged(path, "%s", fault)
	}
	return asDamage(path, err)
}

type pacedReader struct {
	io.Reader
	pace func(int) error
}

func (r pacedReader) Read(b []byte) (int, error) {
	n, err := r.Reader.Read(b)
	if err == nil && r.pace != nil {
		err = r.pace(n)
	}
	return n, err
}

// check returns what is wrong with a file's content, if anything.
func check(content io.Reader, file LogFile, last uint64, end *Entry) (fault string, err error) {
	in := bufio.NewReaderSize(content, 256<<10)
	switch file.Kind {
	case KindSegment:
		return checkSegment(in, file.First, last, end)
	case KindIndex:
		return checkIndex(in, file.First)
	}
	data, err := io.ReadAll(in)
	if c, bad := DecodeCheckpoint(data); bad != nil || c.Last.Index+1 != file.First {
		fault = "it fails its checksum"
	}
	return fault, err
}

func checkSegment(in *bufio.Reader, first, last uint64, end *Entry) (string, error) {
	previous, ok, err := readSegmentHeader(in, first)
	if !ok {
		return "its header is missing or fails its checksum", err
	}
	frames := frameReader{in: in}
	start, offset := previous.Position, int64(segmentHeaderSize)
	for previous.Index < last {
		e, ok, err := frames.next(&previous, 0)
		if !ok {
			return fmt.Sprintf("entry %d, at byte %d, is missing or fails its checksum", previous.Index+1, offset), err
		}
		previous, offset = e, offset+entryHeaderSize+int64(len(e.Data))
	}
	*end = Entry{Index: last, Position: start + offset, sum: previous.sum}
	return "", nil
}

func checkIndex(in io.Reader, first uint64) (string, error) {
	page := make([]byte, pageSize)
	for number, size := 0, 1; number*pageContent < size; number++ {
		if _, err := io.ReadFull(in, page); err != nil {
			return "", err
		}
		if be.Uint32(page[pageContent:]) != (pageKey{first, number}).sum(page[:pageContent]) {
			return fmt.Sprintf("page %d fails its checksum", number), nil
		}
		if number == 0 {
			counts := decodeCounts(page)
			size = counts.keysAt() + counts.keys*keySize
		}
	}
	return "", nil
}

// readSegmentHeader returns as much of the entry before a segment as its header tells.
func readSegmentHeader(in io.Reader, first uint64) (previous Entry, ok bool, err error) {
	header := make([]byte, segmentHeaderSize)
	if _, err := io.ReadFull(in, header); err != nil {
		return previous, false, unlessShort(err)
	}
	previous = Entry{Index: first - 1, Position: int64(be.Uint64(header[16:])), sum: be.Uint32(header[24:])}
	return previous, bytes.Equal(header, segmentHeader(&previous)), nil
}

// frameReader reads a segment's entries in order. An entry's Data is valid until the next call.
type frameReader struct {
	in    io.Reader
	frame []byte
	// tolerate, if not nil, may accept an entry that fails its checksum.
	tolerate func(*Entry) bool
}

// next returns the entry whose frame lies at position, if it is whole and follows previous.
func (r *frameReader) next(previous *Entry, position int64) (e Entry, ok bool, err error) {
	r.frame = slices.Grow(r.frame[:0], entryHeaderSize)[:entryHeaderSize]
	if _, err := io.ReadFull(r.in, r.frame); err != nil {
		return e, false, unlessShort(err)
	}
	size := frameSize(r.frame)
	if size > entryHeaderSize+MaxEntrySize || be.Uint32(r.frame[4:]) != previous.sum || be.Uint64(r.frame[16:]) != previous.Index+1 {
		return e, false, nil
	}
	r.frame = slices.Grow(r.frame, size-entryHeaderSize)[:size]
	if _, err := io.ReadFull(r.in, r.frame[entryHeaderSize:]); err != nil {
		return e, false, unlessShort(err)
	}
	e, _, ok = decodeEntry(r.frame, position)
	return e, ok || r.tolerate != nil && r.tolerate(&e), nil
}

func unlessShort(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
