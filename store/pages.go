package store

import "slices"

// An index file is cut into pages that each end with a checksum, so that a
// lookup checks what it reads and reads only what it needs.
const (
	pageSize    = 4096
	pageContent = pageSize - 4
	cachedPages = 2048
)

type pageKey struct {
	first  uint64
	number int
}

// sum also covers which page of which file it is, to catch a misplaced write.
func (k pageKey) sum(content []byte) uint32 {
	return Checksum(Checksum(0, be.AppendUint64(be.AppendUint64(nil, k.first), uint64(k.number))), content)
}

func paginate(content []byte, first uint64) []byte {
	count := (len(content) + pageContent - 1) / pageContent
	file := make([]byte, count*pageSize)
	for number := range count {
		page := file[number*pageSize:][:pageSize]
		copy(page[:pageContent], content[number*pageContent:])
		be.PutUint32(page[pageContent:], pageKey{first, number}.sum(page[:pageContent]))
	}
	return file
}

func (s *Store) page(key pageKey) ([]byte, error) {
	if content, ok := s.pages.Get(key); ok {
		return content, nil
	}
	path, page := s.path(KindIndex, key.first), make([]byte, pageSize)
	if err := s.readAt(path, page, int64(key.number)*pageSize); err != nil {
		return nil, err
	}
	content := page[:pageContent]
	if be.Uint32(page[pageContent:]) != key.sum(content) {
		return nil, damaged(path, "page %d fails its checksum", key.number)
	}
	s.pages.Add(key, content)
	return content, nil
}

// readPaged returns part of an index file's content. The result is shared.
func (s *Store) readPaged(first uint64, offset, size int) (out []byte, err error) {
	for len(out) < size {
		at := offset + len(out)
		content, err := s.page(pageKey{first, at / pageContent})
		if err != nil {
			return nil, err
		}
		content = content[at%pageContent:]
		if out == nil && len(content) >= size {
			return content[:size], nil
		}
		out = append(slices.Grow(out, size-len(out)), content[:min(len(content), size-len(out))]...)
	}
	return out, nil
}
