package store

import (
	"errors"
	"fmt"
)

// EncodeEntries returns entries that were read from a log, as a segment holds them.
func EncodeEntries(entries []Entry) ([]byte, error) {
	size := 0
	for i := range entries {
		size += entryHeaderSize + len(entries[i].Data)
	}
	frames := make([]byte, 0, size)
	for _, e := range entries {
		stored := e.sum
		if frames = e.appendFrame(frames); e.sum != stored {
			return nil, fmt.Errorf("entry %d fails its checksum", e.Index)
		}
	}
	return frames, nil
}

// DecodeEntries checks and reverses EncodeEntries. Append takes the entries only
// into a log that is the same, up to there, as the one they came from.
func DecodeEntries(frames []byte) (entries []Entry, err error) {
	for len(frames) > 0 {
		e, rest, ok := decodeEntry(frames, 0)
		if !ok {
			return nil, errors.New("an entry was damaged on its way")
		}
		e.Expected = e.sum
		entries, frames = append(entries, e), rest
	}
	return entries, nil
}
