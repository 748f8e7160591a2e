package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	// FormatVersion is the format of a data folder or a backup as a whole: which files
	// it has, and which commands its log may hold. Each format reads all earlier ones.
	FormatVersion = 2
	// layoutVersion is in the preamble of segments, indexes, checkpoints and the marker.
	layoutVersion = 1
)

// FileKind is a file's extension, and the tag in its preamble.
type FileKind string

// The kinds of file.
const (
	KindSegment    FileKind = "seg"
	KindIndex      FileKind = "idx"
	KindCheckpoint FileKind = "ckp"
	kindMarker     FileKind = "mrk"

	preambleSize = 8
	tempSuffix   = ".tmp"
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum continues the CRC-32C seed over b.
func Checksum(seed uint32, b []byte) uint32 { return crc32.Update(seed, castagnoli, b) }

// ErrNotFound means that an entry or a position is outside the retained log.
var ErrNotFound = errors.New("not in the log")

// DamageError reports a file that does not hold what was written to it.
type DamageError struct {
	Path   string
	Detail string
	// Entry, from Open, is the first entry that is missing. It may belong in a
	// segment of its own that is missing too.
	Entry uint64
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %s", e.Path, e.Detail) }

func damaged(path, format string, args ...any) error {
	return &DamageError{Path: path, Detail: fmt.Sprintf(format, args...)}
}

func appendPreamble(dst []byte, kind FileKind) []byte {
	return append(append(append(dst, "keel"...), kind...), layoutVersion)
}

func hasPreamble(b []byte, kind FileKind) bool {
	return len(b) >= preambleSize && string(b[:preambleSize]) == string(appendPreamble(nil, kind))
}

// appendSum ends a self-contained block with its checksum.
func appendSum(block []byte) []byte { return be.AppendUint32(block, Checksum(0, block)) }

// openBlock checks a block that starts with a preamble and ends with its
// checksum, and returns what lies between.
func openBlock(block []byte, kind FileKind) (content []byte, ok bool) {
	end := len(block) - 4
	if end < preambleSize || !hasPreamble(block, kind) || be.Uint32(block[end:]) != Checksum(0, block[:end]) {
		return nil, false
	}
	return block[preambleSize:end], true
}

func (s *Store) path(kind FileKind, index uint64) string {
	return filepath.Join(s.dir, LogFile{kind, index}.Name())
}

func parseName(name string) (kind FileKind, index uint64, ok bool) {
	digits, extension, _ := strings.Cut(name, ".")
	index, err := strconv.ParseUint(digits, 10, 64)
	kind = FileKind(extension)
	known := kind == KindSegment || kind == KindIndex || kind == KindCheckpoint
	return kind, index, err == nil && len(digits) == 20 && known
}
