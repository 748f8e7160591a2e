package store

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// blockSize is the alignment of direct writes.
const blockSize = 4096

// directFile writes whole blocks with O_DIRECT. That saves the kernel a copy, the
// pages for it and their writeback: more than half of a synced write's CPU time.
type directFile struct {
	osFile
	// buffer starts with the bytes between the last block boundary and end.
	buffer []byte
	end    int64
}

// uncached returns f as it is unless its file system takes direct writes.
func uncached(f osFile) File {
	var stat unix.Statx_t
	if err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &stat); err != nil ||
		stat.Dio_offset_align == 0 || max(stat.Dio_offset_align, stat.Dio_mem_align) > blockSize {
		return f
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return f
	}
	return &directFile{osFile: f, buffer: alignedBuffer(blockSize)}
}

func alignedBuffer(size int) []byte {
	b := make([]byte, size+blockSize)
	return b[-uintptr(unsafe.Pointer(&b[0]))%blockSize:][:size]
}

func (f *directFile) WriteAt(b []byte, offset int64) (int, error) {
	if err := f.gather([][]byte{b}, offset); err != nil {
		return 0, err
	}
	return len(b), nil
}

// gather also writes the start of the first block again, as the page cache would.
func (f *directFile) gather(parts [][]byte, offset int64) error {
	head := int(offset % blockSize)
	start, filled := offset-int64(head), head+totalSize(parts)
	reread := offset != f.end && head > 0
	if reread {
		clear(f.buffer[:head]) // in case the file is shorter
		if _, err := unix.Pread(int(f.Fd()), f.buffer[:blockSize], start); err != nil {
			return &os.PathError{Op: "read", Path: f.Name(), Err: err}
		}
	}
	size := (filled + blockSize - 1) &^ (blockSize - 1)
	if size > len(f.buffer) {
		f.buffer = append(alignedBuffer(2 * size)[:0], f.buffer[:head]...)[:2*size]
	}
	at := head
	for _, part := range parts {
		at += copy(f.buffer[at:], part)
	}
	clear(f.buffer[filled:size])
	f.end = -1
	if _, err := f.osFile.WriteAt(f.buffer[:size], start); err != nil {
		return err
	}
	// Another handle may fill zeros that were written ahead, or repair bytes that came
	// from the disk, so neither are remembered.
	if filled > head && f.buffer[filled-1] != 0 && (!reread || filled >= blockSize) {
		copy(f.buffer, f.buffer[filled&^(blockSize-1):filled])
		f.end = start + int64(filled)
	}
	return nil
}
