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

// FormatVersion is the version that every file starts with.
const FormatVersion = 1

// fileKind is a file's extension, and the tag in its preamble.
type fileKind string

const (
	kindSegment    fileKind = "seg"
	kindIndex      fileKind = "idx"
	kindCheckpoint fileKind = "ckp"
	kindMarker     fileKind = "mrk"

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
}

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %s", e.Path, e.Detail) }

func damaged(path, format string, args ...any) error {
	return &DamageError{Path: path, Detail: fmt.Sprintf(format, args...)}
}

func appendPreamble(dst []byte, kind fileKind) []byte {
	return append(append(append(dst, "keel"...), kind...), FormatVersion)
}

func hasPreamble(b []byte, kind fileKind) bool {
	return len(b) >= preambleSize && string(b[:preambleSize]) == string(appendPreamble(nil, kind))
}

// appendSum ends a self-contained block with its checksum.
func appendSum(block []byte) []byte { return be.AppendUint32(block, Checksum(0, block)) }

// openBlock checks a block that starts with a preamble and ends with its
// checksum, and returns what lies between.
func openBlock(block []byte, kind fileKind) (content []byte, ok bool) {
	end := len(block) - 4
	if end < preambleSize || !hasPreamble(block, kind) || be.Uint32(block[end:]) != Checksum(0, block[:end]) {
		return nil, false
	}
	return block[preambleSize:end], true
}

func (s *Store) path(kind fileKind, index uint64) string {
	return filepath.Join(s.dir, fmt.Sprintf("%020d.%s", index, kind))
}

func parseName(name string) (kind fileKind, index uint64, ok bool) {
	digits, extension, _ := strings.Cut(name, ".")
	index, err := strconv.ParseUint(digits, 10, 64)
	kind = fileKind(extension)
	known := kind == kindSegment || kind == kindIndex || kind == kindCheckpoint
	return kind, index, err == nil && len(digits) == 20 && known
}
