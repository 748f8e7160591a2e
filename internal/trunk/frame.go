package trunk

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"slices"
)

// frame is the fixed part of a frame. Only kindOpen and kindData have a payload, and value is its length.
type frame struct {
	kind   kind
	stream uint32
	value  uint32
}

type kind uint8

const (
	// kindBudget is each end's first frame, and has its Options.Budget.
	kindBudget kind = iota + 1
	kindBeat
	kindOpen
	kindData
	// kindRead says that so many more bytes of a stream have been read.
	kindRead
	// kindClose says that its sender has dropped what it had of a stream, and sends no more.
	kindClose
	// kindRefuse asks for no more streams, and kindRefusalHeard follows the last one.
	kindRefuse
	kindRefusalHeard
)

const (
	frameSize  = 1 + 4 + 4
	maxPayload = 16 << 10
	readBuffer = 128 << 10
)

var be = binary.BigEndian

func (f frame) appendTo(b []byte) []byte {
	return be.AppendUint32(be.AppendUint32(append(b, byte(f.kind)), f.stream), f.value)
}

// readFrame returns a payload that is valid until the next read.
func readFrame(in *bufio.Reader) (_ frame, payload []byte, _ error) {
	b, err := in.Peek(frameSize)
	if err != nil {
		return frame{}, nil, err
	}
	f := frame{kind(b[0]), be.Uint32(b[1:]), be.Uint32(b[5:])}
	if f.kind == kindOpen || f.kind == kindData {
		if f.value > maxPayload {
			return f, nil, fmt.Errorf("a frame of %d bytes", f.value)
		}
		if b, err = in.Peek(frameSize + int(f.value)); err != nil {
			return f, nil, err
		}
	}
	_, err = in.Discard(len(b))
	return f, b[frameSize:], err
}

// readLoop never waits for anything but the connection.
func (t *Trunk) readLoop() error {
	in := bufio.NewReaderSize(t.conn, readBuffer)
	for {
		f, payload, err := readFrame(in)
		if err != nil {
			return err
		}
		t.silence.Store(0)
		s, err := t.take(f)
		switch {
		case err != nil:
			return err
		case f.kind == kindOpen:
			t.opts.Accept(s, slices.Clone(payload))
		case f.kind == kindData:
			s.in.add(payload)
		}
	}
}

// take does what a frame asks for, apart from its payload, and returns its stream.
func (t *Trunk) take(f frame) (*stream, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.streams[f.stream]
	open := s != nil && !s.closedThere
	switch {
	case f.kind == kindBeat:
	case f.kind == kindBudget:
		t.spare += int(f.value)
	case f.kind == kindOpen && s == nil && t.opts.Accept != nil:
		s = t.newStream(f.stream)
	case f.kind == kindData && open:
	case f.kind == kindRead && open && int(f.value) <= s.unread:
		s.setUnread(s.unread - int(f.value))
		s.writable.Broadcast()
	case f.kind == kindClose && open:
		s.noteClosedThere()
	case f.kind == kindRefuse:
		t.refused = true
		t.send(frame{kind: kindRefusalHeard}, nil)
	case f.kind == kindRefusalHeard:
		t.hearRefusal()
	default:
		return nil, fmt.Errorf("an unexpected frame of kind %d for stream %d", f.kind, f.stream)
	}
	return s, nil
}
