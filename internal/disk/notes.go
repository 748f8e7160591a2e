package disk

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/keelmq/keelmq/store"
)

// A note is a small file that a node is better off with, and safe without: a
// checksum, and JSON padded to whole blocks. It is overwritten in place and never
// synced, so it costs neither space nor an fsync. One that is torn counts as missing.
const noteBlock = 4096

// Notes is the notes in a folder.
type Notes struct {
	// FS is past the reserve: a note is not worth its space, nor a wait for room.
	FS  store.FS
	Dir string
	// Fail is told of a fault of the disk.
	Fail func(error)
}

// Read leaves value as it is unless the note is there and whole.
func (n Notes) Read(name string, value any) {
	data, _ := store.ReadFile(n.FS, filepath.Join(n.Dir, name))
	if len(data) < 4 {
		return
	}
	text, _, _ := bytes.Cut(data[4:], []byte{0})
	if binary.BigEndian.Uint32(data) == store.Checksum(0, text) {
		_ = json.Unmarshal(text, value) // this node wrote it
	}
}

// Write reports whether there was room for the note. Any other fault goes to Fail.
func (n Notes) Write(name string, value any) bool {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	data := append(binary.BigEndian.AppendUint32(nil, store.Checksum(0, text)), text...)
	data = append(data, make([]byte, noteBlock-len(data)%noteBlock)...)
	f, err := n.FS.OpenFile(filepath.Join(n.Dir, name), os.O_RDWR|os.O_CREATE)
	if err == nil {
		_, err = f.WriteAt(data, 0)
		err = errors.Join(err, f.Close())
	}
	if err != nil && !OutOfSpace(err) {
		n.Fail(fmt.Errorf("writing the file %s: %w", name, err))
	}
	return err == nil
}

// OutOfSpace reports whether a write failed for want of room.
func OutOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
