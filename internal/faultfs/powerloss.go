package faultfs

import (
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
)

// SectorSize is the unit in which a write is torn.
const SectorSize = 512

// PowerLoss rewrites the files as a disk might have kept them, and makes every later operation fail with
// ErrDown. Each unsynced write is dropped, kept or torn, and each unsynced truncation, creation, rename
// and removal is dropped or kept, all independently. One seed in four drops everything.
// The same operations and seed give the same files. Carry on with Restart or New.
func (f *FS) PowerLoss(seed uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.powerLoss(seed)
}

func (f *FS) powerLoss(seed uint64) error {
	f.goDown()
	l := f.ledger
	f.ledger = newLedger()
	disk, err := loadImage(l)
	if err != nil {
		return err
	}
	for _, e := range slices.Backward(l.unsynced) {
		disk.undo(e)
	}
	if rng := rand.New(rand.NewPCG(seed, 0)); rng.IntN(4) > 0 {
		for _, e := range l.unsynced {
			disk.mayRedo(e, rng)
		}
	}
	if err := disk.save(); err != nil || f.journal == nil {
		return err
	}
	return f.journal.Truncate(0)
}

// An image is the part of a disk that unsynced events touch.
type image struct {
	names   map[string]inode // zero for a name that must not exist
	content map[inode][]byte
}

func loadImage(l *ledger) (*image, error) {
	m := &image{names: map[string]inode{}, content: map[inode][]byte{}}
	for _, e := range l.unsynced {
		if e.Victim != 0 {
			m.content[e.Victim] = slices.Clone(e.Old)
		}
		path := l.pathOf[e.Inode]
		if path == "" || m.names[path] != 0 {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		m.names[path], m.content[e.Inode] = e.Inode, data
	}
	return m, nil
}

func (m *image) undo(e event) {
	switch e.Kind {
	case written, truncated:
		m.write(e.Inode, e.Offset, e.Old)
		m.resize(e.Inode, e.OldSize)
	case created:
		m.names[e.Path] = 0
	case renamed:
		m.names[e.Path], m.names[e.To] = e.Inode, e.Victim
	case removed:
		m.names[e.Path] = e.Victim
	}
}

func (m *image) mayRedo(e event, rng *rand.Rand) {
	if e.Kind == written {
		m.mayRewrite(e, rng)
		return
	}
	if rng.IntN(2) == 0 {
		return
	}
	switch e.Kind {
	case truncated:
		m.resize(e.Inode, e.Offset)
	case created:
		m.names[e.Path] = e.Inode
	case renamed:
		m.unlink(e.Inode)
		m.names[e.To] = e.Inode
	case removed:
		m.unlink(e.Victim)
	}
}

func (m *image) mayRewrite(e event, rng *rand.Rand) {
	end := e.Offset + int64(len(e.Data))
	switch rng.IntN(3) {
	case 0:
		m.write(e.Inode, e.Offset, e.Data)
	case 1:
		for at := e.Offset; at < end; {
			next := min(end, (at/SectorSize+1)*SectorSize)
			if rng.IntN(2) == 0 {
				m.write(e.Inode, at, e.Data[at-e.Offset:next-e.Offset])
			}
			at = next
		}
		// The new size may reach the disk without the data.
		if rng.IntN(2) == 0 {
			m.grow(e.Inode, end)
		}
	}
}

func (m *image) unlink(id inode) {
	for path, at := range m.names {
		if at == id {
			m.names[path] = 0
		}
	}
}

func (m *image) write(id inode, offset int64, data []byte) {
	if len(data) > 0 {
		m.grow(id, offset+int64(len(data)))
		copy(m.content[id][offset:], data)
	}
}

func (m *image) grow(id inode, size int64) {
	if missing := size - int64(len(m.content[id])); missing > 0 {
		m.content[id] = append(m.content[id], make([]byte, missing)...)
	}
}

func (m *image) resize(id inode, size int64) {
	m.grow(id, size)
	m.content[id] = m.content[id][:size]
}

func (m *image) save() error {
	var errs []error
	for _, path := range slices.Sorted(maps.Keys(m.names)) {
		if id := m.names[path]; id == 0 {
			errs = append(errs, unlessGone(os.Remove(path)))
		} else {
			errs = append(errs, os.WriteFile(path, m.content[id], 0o600))
		}
	}
	return errors.Join(errs...)
}
