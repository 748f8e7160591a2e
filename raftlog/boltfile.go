package raftlog

import (
	"encoding/binary"
	"errors"
	"hash/fnv"
	"slices"
)

// bbolt has a checksum only for its two meta pages and trusts the rest of its
// file: a bad byte can make it panic, fault in its mapping or overwrite a page in
// use. So it is given only a file that has passed the checks here. They know just
// the shape that raft.db has: two small buckets, and no page that overflows.
const (
	boltMagic       = 0xED0CDAED
	boltHeaderSize  = 16 // of a page, of an element in a leaf, and of a bucket
	boltMetaSize    = boltHeaderSize + 64
	boltLeaf        = 0x02
	boltFreelist    = 0x10
	boltBucketFlag  = 0x01
	minBoltPageSize = 1 << 10
	maxBoltPageSize = 64 << 10
)

var (
	native       = binary.NativeEndian
	errBoltShape = errors.New("its pages do not fit together")
)

// boltFile is the content of a checked raft.db.
type boltFile struct {
	pageSize int
	// size is how much of the file holds pages.
	size int
	// values is raft-boltdb's bucket of stable values.
	values map[string][]byte
	// oneMeta says that the other meta page is bad. It may have been the newer one.
	oneMeta bool

	data []byte
	// unseen has the pages that are neither in the tree nor on the free list so far.
	unseen map[uint64]bool
}

type boltMeta struct {
	pageSize                    int
	root, freelist, pages, txid uint64
}

func decodeBoltMeta(data []byte, offset int) (boltMeta, bool) {
	if len(data) < offset+boltMetaSize {
		return boltMeta{}, false
	}
	b, sum := data[offset+boltHeaderSize:], fnv.New64a()
	sum.Write(b[:56])
	meta := boltMeta{
		pageSize: int(native.Uint32(b[8:])), root: native.Uint64(b[16:]), freelist: native.Uint64(b[32:]),
		pages: native.Uint64(b[40:]), txid: native.Uint64(b[48:]),
	}
	return meta, native.Uint32(b) == boltMagic && native.Uint64(b[56:]) == sum.Sum64() && meta.pageSize >= minBoltPageSize
}

// parseBolt follows the meta page that bbolt would, and accounts for every page.
func parseBolt(data []byte) (*boltFile, error) {
	var metas []boltMeta
	for offset := 0; offset <= maxBoltPageSize; offset = max(2*offset, minBoltPageSize) {
		if meta, ok := decodeBoltMeta(data, offset); ok && (offset == 0 || offset == meta.pageSize) {
			metas = append(metas, meta)
		}
	}
	if len(metas) == 0 {
		return nil, errors.New("neither of its meta pages is whole")
	}
	meta := metas[0]
	if other := metas[len(metas)-1]; other.txid > meta.txid {
		meta = other
	}
	if meta.pages > uint64(len(data)/meta.pageSize) {
		return nil, errors.New("it is cut short")
	}
	f := &boltFile{pageSize: meta.pageSize, size: int(meta.pages) * meta.pageSize, oneMeta: len(metas) == 1, data: data, unseen: map[uint64]bool{}}
	for id := uint64(2); id < meta.pages; id++ {
		f.unseen[id] = true
	}
	buckets, _, ok := decodeBoltLeaf(f.take(meta.root), boltBucketFlag)
	if !ok || len(buckets) != 2 {
		return nil, errBoltShape
	}
	logs, logsOK := f.bucket(buckets["logs"])
	f.values, ok = f.bucket(buckets["conf"])
	if !ok || !logsOK || len(logs) > 0 || !f.takeFreelist(meta.freelist) || len(f.unseen) > 0 {
		return nil, errBoltShape
	}
	return f, nil
}

// take returns a page, or nil if it is not there to take or its header is wrong.
func (f *boltFile) take(id uint64) []byte {
	if !f.unseen[id] {
		return nil
	}
	delete(f.unseen, id)
	page := f.data[int(id)*f.pageSize:][:f.pageSize]
	if overflow := native.Uint32(page[12:]); native.Uint64(page) != id || overflow != 0 {
		return nil
	}
	return page
}

func (f *boltFile) takeFreelist(id uint64) bool {
	page := f.take(id)
	if page == nil || native.Uint16(page[8:]) != boltFreelist || int(native.Uint16(page[10:])) != len(f.unseen) || boltHeaderSize+8*len(f.unseen) > len(page) {
		return false
	}
	for free := range slices.Chunk(page[boltHeaderSize:][:8*len(f.unseen)], 8) {
		delete(f.unseen, native.Uint64(free))
	}
	return true
}

// bucket returns a bucket's values, which are on a page or follow its header.
func (f *boltFile) bucket(b []byte) (map[string][]byte, bool) {
	if len(b) < boltHeaderSize {
		return nil, false
	}
	root, inline := native.Uint64(b), b[boltHeaderSize:]
	if root != 0 {
		values, _, ok := decodeBoltLeaf(f.take(root), 0)
		return values, ok && len(inline) == 0 && len(values) > 0
	}
	values, size, ok := decodeBoltLeaf(inline, 0)
	return values, ok && size == len(inline) && native.Uint64(inline) == 0 && native.Uint32(inline[12:]) == 0
}

// decodeBoltLeaf returns a leaf's values by key, and the bytes that it takes. Each
// element must have these flags, and its key must start where the last value ended.
func decodeBoltLeaf(page []byte, flags uint32) (values map[string][]byte, size int, ok bool) {
	if len(page) < boltHeaderSize || native.Uint16(page[8:]) != boltLeaf {
		return nil, 0, false
	}
	count := int(native.Uint16(page[10:]))
	values, size = map[string][]byte{}, boltHeaderSize*(1+count)
	if size > len(page) {
		return nil, 0, false
	}
	for i := range count {
		at := boltHeaderSize * (1 + i)
		element := page[at:]
		start, keySize, valueSize := at+int(native.Uint32(element[4:])), int(native.Uint32(element[8:])), int(native.Uint32(element[12:]))
		if native.Uint32(element) != flags || start != size || keySize+valueSize > len(page)-size {
			return nil, 0, false
		}
		values[string(page[start:][:keySize])] = page[start+keySize:][:valueSize]
		size += keySize + valueSize
	}
	return values, size, len(values) == count
}
