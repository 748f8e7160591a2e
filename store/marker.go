package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

const (
	// MarkerName is the one file that every store has.
	MarkerName = "marker"
	// The marker has two slots, a disk block apart, that are written in turn:
	// a torn write spoils only one, and a full disk does not stop it.
	markerSlotSize    = 4096
	markerContentSize = preambleSize + 4*8 + 4
)

// marker is what a node knows of its own log, beyond the log itself.
type marker struct {
	base      uint64 // the first retained entry
	synced    uint64 // durable up to here
	committed uint64 // applied up to here
}

type markerFile struct {
	mu      sync.Mutex
	file    File
	serial  uint64
	current marker
}

func (m marker) encode(serial uint64) []byte {
	slot := appendPreamble(nil, kindMarker)
	for _, n := range []uint64{serial, m.base, m.synced, m.committed} {
		slot = be.AppendUint64(slot, n)
	}
	return appendSum(slot)
}

// decodeMarker returns the newer of the whole slots.
func decodeMarker(path string, data []byte) (m marker, serial uint64, err error) {
	for at := 0; at+markerContentSize <= len(data); at += markerSlotSize {
		slot, ok := openBlock(data[at:at+markerContentSize], kindMarker)
		if ok && (m.base == 0 || be.Uint64(slot) > serial) {
			m, serial = marker{base: be.Uint64(slot[8:]), synced: be.Uint64(slot[16:]), committed: be.Uint64(slot[24:])}, be.Uint64(slot)
		}
	}
	if m.base == 0 {
		err = damaged(path, "neither of its two copies is whole")
	}
	return m, serial, err
}

// openMarker loads the marker, creating it only in a folder without log files.
func (s *Store) openMarker(blank bool) error {
	path := filepath.Join(s.dir, MarkerName)
	data, err := ReadFile(s.fs, path)
	if errors.Is(err, fs.ErrNotExist) && blank {
		data = make([]byte, 2*markerSlotSize)
		copy(data, marker{base: 1}.encode(0))
		copy(data[markerSlotSize:], marker{base: 1}.encode(1))
		err = WriteFile(s.fs, path, data)
	}
	if err != nil {
		return asDamage(path, err)
	}
	m := &s.marker
	if m.current, m.serial, err = decodeMarker(path, data); err != nil {
		return err
	}
	if m.file, err = s.fs.OpenFile(path, os.O_RDWR); err != nil {
		return err
	}
	// What was read may so far be only in the page cache.
	return m.file.Sync()
}

// Mark records how far the log is durable and, unless a higher index was marked
// before, how far it is committed. It is needed only now and then: it decides
// what Open calls damage, and how much a restart knows without a leader.
func (s *Store) Mark(committed uint64) error {
	return s.updateMarker(func(m *marker) {
		m.synced = s.synced.Load()
		m.committed = max(m.committed, min(committed, m.synced))
	})
}

// Committed returns the highest index that Mark has recorded as committed.
func (s *Store) Committed() uint64 {
	s.marker.mu.Lock()
	defer s.marker.mu.Unlock()
	return s.marker.current.committed
}

// updateMarker writes both slots if the marker moves back or names a new base:
// the older copy would otherwise be wrong, not merely late, when the newer rots.
func (s *Store) updateMarker(update func(*marker)) error {
	m := &s.marker
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.current
	if update(&next); next == m.current {
		return nil
	}
	copies := 1
	if next.base != m.current.base || next.synced < m.current.synced {
		copies = 2
	}
	return s.change(func() error {
		for range copies {
			m.serial++
			if err := writeDurably(m.file, next.encode(m.serial), int64(m.serial%2)*markerSlotSize); err != nil {
				return err
			}
		}
		m.current = next
		return nil
	})
}

func (m *markerFile) close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.file == nil {
		return nil
	}
	f := m.file
	m.file = nil
	return f.Close()
}
