package store

import "bytes"

// gatherer is a File that writes many slices as one, without their being joined first.
type gatherer interface {
	// gather may have written any of the bytes if it fails. It can then be repeated.
	gather(parts [][]byte, offset int64) error
}

// writeGathered writes parts end to end, from an offset on.
func writeGathered(f File, parts [][]byte, offset int64) error {
	if g, ok := f.(gatherer); ok {
		return g.gather(parts, offset)
	}
	_, err := f.WriteAt(bytes.Join(parts, nil), offset)
	return err
}

func totalSize(parts [][]byte) (size int) {
	for _, part := range parts {
		size += len(part)
	}
	return size
}
