package fsm

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// applier applies one entry.
type applier struct {
	*replicaState
	index      *store.OpenIndex
	results    []Result
	freedFiles bool // the entry moved the start of the log, or pruned checkpoints
	sequence   sequence
	// previousTime is the state's Time before the entry.
	previousTime int64
	storedRecord bool
	// pendingCommands counts those that add, move or remove a pending record.
	pendingCommands int64
}

func (a *applier) apply(e *store.Entry) error {
	a.Index, a.Term = e.Index, e.Term
	switch e.Kind {
	case EntryNoop:
		return nil
	case EntryConfiguration:
		a.Configuration, a.ConfigurationIndex = slices.Clone(e.Data), e.Index
		return nil
	}
	if e.Kind != EntryCommands || len(e.Data) < EntryHeaderSize {
		return fmt.Errorf("it is of unknown kind %d, or has no header", e.Kind)
	}
	a.previousTime, a.Time = a.Time, int64(be.Uint64(e.Data[1:]))
	a.expireProducers()
	for rest := e.Data[EntryHeaderSize:]; len(rest) > 0; {
		position := e.End() - int64(len(rest))
		f, after, ok := nextFrame(rest)
		if !ok {
			return errBadFrames
		}
		result, err := a.command(f, position)
		if err != nil {
			return err
		}
		a.results, rest = append(a.results, result), after
	}
	return nil
}

func (a *applier) command(f frame, position int64) (Result, error) {
	k := f.kind()
	if k == kindCancel || k.hasRecord() && k != kindAppend {
		a.pendingCommands++
	}
	switch {
	case k.hasRecord():
		return a.record(f, position)
	case k == kindOffset:
		return a.commitOffset(f.payload())
	case k == kindSequence || k == kindRepeat:
		return Result{}, a.sequence.decode(k, f.payload())
	case k == kindCancel:
		return a.cancel(f.payload())
	case k == kindElapse:
		return a.elapse(f.payload())
	case k.isPop():
		return a.popCommand(k, f.payload())
	case newChange[k] == nil:
		return Result{}, fmt.Errorf("it has a command of kind %d, which is from a newer keelmq", k)
	}
	change := newChange[f.kind()]()
	if err := json.Unmarshal(f.payload(), change); err != nil {
		return Result{}, err
	}
	return Result{Outcome: change.apply(a)}, nil
}

// Append adds a record to the end of its queue.
func (c Commands) Append(record *message.Record) Commands { return c.withNumbers(kindAppend, record) }

func (a *applier) record(f frame, position int64) (result Result, err error) {
	var record message.Record
	extra, err := record.Decode(f.payload())
	if err != nil {
		return result, err
	}
	queue := a.topic(record.Topic).queue(record.QueueID)
	if result, repeated := a.checkSequence(queue, position); repeated {
		return result, nil
	}
	location := Location{Position: position, Size: uint32(len(f))}
	switch k := f.kind(); {
	case k == kindRelease || k == kindCarry:
		result, err = a.move(k, &record, queue, location, extra)
	case queue == nil:
		result.Outcome = NoQueue
	case k == kindAppend:
		result = a.enqueue(&record, queue, location)
	case k == kindTimer || k == kindHalf:
		result, err = a.park(k, &record, location, extra)
	case k == kindDeadLetter:
		result, err = a.deadLetter(&record, queue, location, extra)
	case k == kindKeep:
		result, err = a.keep(location, extra)
	default:
		err = fmt.Errorf("it has a record of kind %d, which is from a newer keelmq", k)
	}
	if err == nil && result.Outcome == Done {
		a.noteSequence(result)
		a.storedRecord = true
		if a.Open.Oldest == 0 {
			a.Open.Oldest = a.Time
		}
		a.Open.Newest = max(a.Open.Newest, a.Time)
	}
	return result, err
}

func (a *applier) enqueue(record *message.Record, q *Queue, location Location) Result {
	run := a.index.Runs[q.ID]
	if run == nil {
		run = &store.Run{First: q.Max}
		a.index.Runs[q.ID] = run
	}
	var tag, keys, uniqueKey string
	for name, value := range record.Properties.All() {
		switch name {
		case message.PropertyTags:
			tag = value
		case message.PropertyKeys:
			keys = value
		case message.PropertyUniqueKey:
			uniqueKey = value
		}
	}
	topic := hash(0, record.Topic)
	if uniqueKey != "" {
		a.index.AddKey(hash(topic, uniqueKey), location.Position)
	}
	for keys != "" {
		var key string
		if key, keys, _ = strings.Cut(keys, " "); key != "" {
			a.index.AddKey(hash(topic, key), location.Position)
		}
	}
	a.index.AddSlot(run, store.Slot{Position: location.Position, Size: location.Size, Tag: TagHash(tag)})
	q.Max++
	q.notify()
	return Result{Offset: q.Max - 1, Position: location.Position}
}

// TagHash returns the hash under which the index keeps a tag.
func TagHash(tag string) uint32 { return hash(0, tag) }

func hash(seed uint32, text string) uint32 {
	return store.Checksum(seed, unsafe.Slice(unsafe.StringData(text), len(text)))
}
