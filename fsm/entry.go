package fsm

import (
	"encoding/binary"
	"errors"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Kinds of log entry.
const (
	EntryCommands uint8 = iota
	EntryNoop
	EntryConfiguration
)

// The data of an EntryCommands entry is a header (flags, the leader's time) and
// commands, each framed as: checksum of the rest, payload size, kind, payload.
// A record's position is that of its frame, so it can be checked on its own.
const (
	// EntryHeaderSize is the room to leave before an entry's first command.
	EntryHeaderSize   = 9
	flagStartsSegment = 1
	frameHeaderSize   = 9
)

// kind is a command's number in the log. Numbers are never reused.
type kind uint8

// The payload of these starts with a record in its wire form.
const (
	kindAppend  kind = 1
	kindTimer   kind = 2
	kindHalf    kind = 3
	kindRelease kind = 4
	kindCarry   kind = 5
	// These two are POP's.
	kindDeadLetter kind = 6
	kindKeep       kind = 7
)

// These have a binary payload, as they come with the traffic.
const (
	kindOffset   kind = 16
	kindSequence kind = 17
	kindCancel   kind = 18
	kindElapse   kind = 19
	kindRepeat   kind = 29
)

// So have POP's.
const (
	kindAdmit kind = 24 + iota
	kindDeliver
	kindHide
	kindAcknowledge
)

func (k kind) isPop() bool { return kindAdmit <= k && k <= kindAcknowledge }

func (k kind) hasRecord() bool { return k < kindOffset }

var (
	be           = binary.BigEndian
	errBadFrames = errors.New("its commands are not framed correctly")
)

// Commands is a run of encoded commands. Each method adds one, which gets one
// Result, and returns the longer run.
type Commands []byte

func (c Commands) begin(k kind) (Commands, int) {
	return append(c, 0, 0, 0, 0, 0, 0, 0, 0, byte(k)), len(c)
}

func (c Commands) end(start int) Commands {
	be.PutUint32(c[start+4:], uint32(len(c)-start-frameHeaderSize))
	return c
}

// withNumbers adds a command made of an optional record and some integers.
func (c Commands) withNumbers(k kind, record *message.Record, numbers ...int64) Commands {
	c, start := c.begin(k)
	if record != nil {
		c = record.Append(c)
	}
	for _, n := range numbers {
		c = be.AppendUint64(c, uint64(n))
	}
	return c.end(start)
}

// FinishEntry makes data, which is EntryHeaderSize spare bytes and then
// Commands, ready for the log. now, in epoch ms, becomes its records' store time.
func FinishEntry(data []byte, now int64, startsSegment bool) {
	data[0] = 0
	if startsSegment {
		data[0] = flagStartsSegment
	}
	be.PutUint64(data[1:], uint64(now))
	for rest := data[EntryHeaderSize:]; len(rest) > 0; {
		var f frame
		f, rest, _ = nextFrame(rest)
		if k := f.kind(); k.hasRecord() && k != kindCarry && k != kindKeep {
			message.SetStoreTime(f.payload(), now)
		}
		be.PutUint32(f, store.Checksum(0, f[4:]))
	}
}

func startsSegment(e *store.Entry) bool {
	return e.Kind == EntryCommands && len(e.Data) > 0 && e.Data[0]&flagStartsSegment != 0
}

// frame is one command with its header.
type frame []byte

func (f frame) kind() kind      { return kind(f[8]) }
func (f frame) payload() []byte { return f[frameHeaderSize:] }
func (f frame) whole() bool     { return be.Uint32(f) == store.Checksum(0, f[4:]) }

func nextFrame(b []byte) (f frame, rest []byte, ok bool) {
	if len(b) < frameHeaderSize || int(be.Uint32(b[4:])) > len(b)-frameHeaderSize {
		return nil, nil, false
	}
	size := frameHeaderSize + int(be.Uint32(b[4:]))
	return b[:size], b[size:], true
}

// readNumbers fills numbers from the start of b, and returns what follows them.
func readNumbers(b []byte, numbers ...*int64) (rest []byte, err error) {
	if len(b) < 8*len(numbers) {
		return nil, errBadFrames
	}
	for _, n := range numbers {
		*n, b = int64(be.Uint64(b)), b[8:]
	}
	return b, nil
}

// Outcome is what a command did.
type Outcome uint8

// Only Done means that the state changed.
const (
	Done Outcome = iota
	// Unchanged: the state was already as asked, or the command had nothing to act on.
	Unchanged
	// NoQueue: the topic or the queue does not exist.
	NoQueue
	// Duplicate: an earlier send stored this record, and the Result is that one's.
	Duplicate
	// Stale: the producer has since sent a higher sequence number, or a POP command was overtaken.
	Stale
	// NoRoom: the record's topic has all that it may have pending.
	NoRoom
	// Forgotten: an earlier attempt may have stored this record, but is no longer remembered.
	Forgotten
)

// Result is a command's outcome and, for a record, where it went.
type Result struct {
	Outcome Outcome
	// Offset is the record's queue offset.
	Offset int64
	// Position is the record's place in the log, and a pending record's handle.
	Position int64
}
