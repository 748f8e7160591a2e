package consuming

import "sync"

// pageBuffer is the memory of a page, which is lent to the pull's receiver.
type pageBuffer struct {
	records []byte
	// release is kept so that lending allocates nothing.
	release func()
}

var pageBuffers sync.Pool

func newPageBuffer() *pageBuffer {
	if used, ok := pageBuffers.Get().(*pageBuffer); ok {
		return used
	}
	b := new(pageBuffer)
	b.release = func() { pageBuffers.Put(b) }
	return b
}
