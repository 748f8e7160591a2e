package store

import "sync"

const (
	cachedBlockSize = 4096
	cachedBlocks    = 2048
	// maxScattered is the largest read that shares a block with enough others to be worth its copy.
	maxScattered = cachedBlockSize / 4
)

// blockCache keeps committed blocks of segments. With many queues, a queue's records lie far
// apart and would each cost a system call, while their neighbours are what the next queues'
// consumers want. Each block has one place, so a miss allocates nothing.
type blockCache [cachedBlocks]cachedBlock

type cachedBlock struct {
	mu sync.Mutex
	// end is the position after the block, or zero for none.
	end   int64
	bytes *[cachedBlockSize]byte
}

// Scattered is Read for a few bytes that lie far from the caller's others. The log must be committed
// up to the position committed. It returns nil if Read is the better way, or must name a fault.
// Its result may be from before a repair, so bytes that fail a check must be read again with Read.
func (r *Reader) Scattered(position int64, size int, committed int64) []byte {
	if size > maxScattered || committed-position < maxScattered+cachedBlockSize {
		return nil
	}
	seg, ok := r.store.segmentAt(position, size+cachedBlockSize)
	if !ok {
		return nil
	}
	out := r.room(size)
	for rest := out; len(rest) > 0; {
		copied, err := r.store.copyFromBlock(rest, seg, position)
		if err != nil {
			return nil
		}
		rest, position = rest[copied:], position+int64(copied)
	}
	return out
}

// copyFromBlock copies from a position up to the end of its block at most.
func (s *Store) copyFromBlock(dst []byte, seg Segment, position int64) (copied int, err error) {
	start := position - (position-seg.Position)%cachedBlockSize
	block := &s.blocks[start/cachedBlockSize%cachedBlocks]
	block.mu.Lock()
	defer block.mu.Unlock()
	if block.end != start+cachedBlockSize {
		if block.bytes == nil {
			block.bytes = new([cachedBlockSize]byte)
		}
		block.end = 0
		if err := s.readSegment(seg.First, block.bytes[:], start-seg.Position); err != nil {
			return 0, err
		}
		block.end = start + cachedBlockSize
	}
	return copy(dst, block.bytes[position-start:]), nil
}
