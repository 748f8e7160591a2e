package store

import "sort"

// tailSize bounds the memory of the newest entries, which replication, Commit
// and consumers that keep up all read.
const tailSize = 16 << 20

// tail is the newest entries of the log, contiguous and in order.
type tail struct {
	entries []Entry
	size    int
}

func cost(e *Entry) int { return 128 + len(e.Data) }

func (t *tail) add(e Entry) {
	t.entries = append(t.entries, e)
	for t.size += cost(&e); t.size > tailSize; t.entries = t.entries[1:] {
		t.size -= cost(&t.entries[0])
		t.entries[0] = Entry{}
	}
}

// from returns the entries from index on, or nil if that one is not here.
func (t *tail) from(index uint64) []Entry {
	if len(t.entries) == 0 || index < t.entries[0].Index || index-t.entries[0].Index >= uint64(len(t.entries)) {
		return nil
	}
	return t.entries[index-t.entries[0].Index:]
}

// at returns size bytes at a position, or nil if no one entry here has them.
func (t *tail) at(position int64, size int) []byte {
	if len(t.entries) == 0 || position < t.entries[0].Position {
		return nil
	}
	e := &t.entries[sort.Search(len(t.entries), func(i int) bool { return t.entries[i].Position > position })-1]
	if int64(size) > e.End()-position {
		return nil
	}
	return e.Data[position-e.Position:][:size]
}
