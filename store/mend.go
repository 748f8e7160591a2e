package store

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
)

// Source is another replica's data folder. Nothing that it returns is used unchecked.
type Source interface {
	// Open returns a file's content from an offset on, and an index up to which
	// that replica's log was committed before any of it was read.
	Open(file LogFile, offset int64) (content io.Reader, committed uint64)
}

// MendSegment overwrites, in place, each entry of a segment up to last that is
// missing or damaged with a source's committed copy. It works entry by entry, so
// the copies need not be whole either. It returns the last entry that the file
// now holds, and how many pieces it wrote.
func MendSegment(fsys FS, dir string, first, last uint64, sources []Source) (reached uint64, mended int, err error) {
	m := mender{fsys: fsys, path: filepath.Join(dir, LogFile{KindSegment, first}.Name())}
	if m.file, err = fsys.OpenFile(m.path, os.O_RDWR); err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, 0, err
	}
	reached, err = m.mend(first, last, append([]Source{&m}, sources...))
	if m.mended > 0 && err == nil {
		err = errors.Join(m.file.Sync(), fsys.SyncDir(dir))
	}
	if m.file != nil {
		err = errors.Join(err, m.file.Close())
	}
	return reached, m.mended, err
}

// mender is also the first Source: the file as it is.
type mender struct {
	fsys   FS
	path   string
	file   File
	mended int
}

func (m *mender) Open(_ LogFile, offset int64) (io.Reader, uint64) {
	if m.file == nil {
		return bytes.NewReader(nil), 0
	}
	return bufio.NewReaderSize(io.NewSectionReader(m.file, offset, math.MaxUint32), 64<<10), math.MaxUint64
}

func (m *mender) write(b []byte, offset int64) (err error) {
	if m.file == nil {
		if m.file, err = m.fsys.OpenFile(m.path, os.O_RDWR|os.O_CREATE); err != nil {
			return err
		}
	}
	m.mended++
	_, err = m.file.WriteAt(b, offset)
	return err
}

func (m *mender) mend(first, last uint64, sources []Source) (uint64, error) {
	file, previous, found := LogFile{KindSegment, first}, Entry{}, false
	for i := 0; i < len(sources) && !found; i++ {
		content, committed := sources[i].Open(file, 0)
		previous, found, _ = readSegmentHeader(content, first) // an unreadable copy is a missing one
		if found = found && committed >= first; found && i > 0 {
			if err := m.write(segmentHeader(&previous), 0); err != nil {
				return 0, err
			}
		}
	}
	if !found {
		return first - 1, nil
	}
	// Each source is read for as long as it is whole, and then the next takes over.
	offset := int64(segmentHeaderSize)
	for turn, idle := 0, 0; previous.Index < last && idle < len(sources); turn++ {
		source := sources[turn%len(sources)]
		content, committed := source.Open(file, offset)
		frames, start := frameReader{in: content}, offset
		// Back to the local file now and then: most damage is one bad block.
		for previous.Index < min(last, committed) && (source == m || offset-start < mendStride) {
			e, ok, _ := frames.next(&previous, 0)
			if !ok {
				break
			}
			if source != m {
				if err := m.write(frames.frame, offset); err != nil {
					return 0, err
				}
			}
			previous, offset = e, offset+int64(len(frames.frame))
		}
		if idle++; offset > start {
			idle = 0
		}
	}
	return previous.Index, nil
}

const mendStride = 4 << 20

// FetchFile replaces an index or a checkpoint with the first whole copy among
// the sources, and reports whether there was one.
func FetchFile(fsys FS, dir string, file LogFile, sources []Source) (bool, error) {
	for _, source := range sources {
		content, _ := source.Open(file, 0)
		data, _ := io.ReadAll(content) // a partial copy fails the check
		if fault, err := check(bytes.NewReader(data), file, 0, nil); fault == "" && err == nil {
			return true, WriteFile(fsys, filepath.Join(dir, file.Name()), data)
		}
	}
	return false, nil
}

// ReadPiece returns up to size bytes of a log file, as they are, for another
// replica's Source.
func ReadPiece(fsys FS, dir string, file LogFile, offset int64, size int) ([]byte, error) {
	f, err := fsys.OpenFile(filepath.Join(dir, file.Name()), os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	piece := make([]byte, size)
	n, err := f.ReadAt(piece, offset)
	return piece[:n], unlessShort(err)
}

// MarkedIndexes returns what a folder's marker says, without opening the store.
func MarkedIndexes(fsys FS, dir string) (synced, committed uint64, err error) {
	path := filepath.Join(dir, MarkerName)
	data, err := ReadFile(fsys, path)
	if err != nil {
		return 0, 0, asDamage(path, err)
	}
	m, _, err := decodeMarker(path, data)
	return m.synced, m.committed, err
}
