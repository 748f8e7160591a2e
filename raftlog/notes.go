package raftlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"syscall"

	"github.com/keelmq/keelmq/store"
)

// A note is a small file that a node is better off with, and safe without: a
// checksum, and JSON padded to whole blocks. It is overwritten in place and never
// synced, so it costs neither space nor an fsync. One that is torn counts as missing.
const noteBlock = 4096

// readNote leaves value as it is unless the note is there and whole.
func (g *Group) readNote(name string, value any) {
	data, _ := store.ReadFile(g.opts.FS, filepath.Join(g.opts.Dir, name))
	if len(data) < 4 {
		return
	}
	text, _, _ := bytes.Cut(data[4:], []byte{0})
	if be.Uint32(data) == store.Checksum(0, text) {
		_ = json.Unmarshal(text, value) // this node wrote it
	}
}

// writeNote reports whether there was room for the note. Any other fault stops the node.
func (g *Group) writeNote(name string, value any) bool {
	text := marshal(value)
	data := append(be.AppendUint32(nil, store.Checksum(0, text)), text...)
	data = append(data, make([]byte, noteBlock-len(data)%noteBlock)...)
	// Past the reserve: a note is not worth its space, nor a wait for room.
	f, err := g.reserve.FS.OpenFile(filepath.Join(g.opts.Dir, name), os.O_RDWR|os.O_CREATE)
	if err == nil {
		_, err = f.WriteAt(data, 0)
		err = errors.Join(err, f.Close())
	}
	if err != nil && !outOfSpace(err) {
		g.cancel(fmt.Errorf("writing the file %s: %w", name, err))
	}
	return err == nil
}

// saveNotesLoop keeps the sightings and the terms' starts over a restart. Older ones are still true.
func (g *Group) saveNotesLoop() {
	saved := map[string]any{}
	for running := true; running; {
		running = sleep(g.ctx, markInterval)
		for name, value := range map[string]any{sightingsName: g.sightings.all(), termsName: g.termStarts.all()} {
			if reflect.DeepEqual(value, saved[name]) || g.Err() != nil {
				continue
			}
			if g.writeNote(name, value) {
				saved[name] = value
			}
		}
	}
}

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
