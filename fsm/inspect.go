package fsm

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Command is one of an entry's commands, decoded for a person to read. It points
// into the entry.
type Command struct {
	// Name is that of the method of Commands, or of the Change, that makes it.
	Name     string
	Position int64
	Result   Result
	// Record is nil unless the command holds a message.
	Record *message.Record
	// Queued says that the record entered its queue, at Result.Offset.
	Queued bool
	// Fields is a JSON object of its other arguments, or nil.
	Fields json.RawMessage
}

// Inspect applies a folder's log in memory, committed or not, and changes no file.
// It calls visit, unless that is nil, with each entry from index from on. The summary
// is that after the last entry reached, and is also returned with damage further on.
func Inspect(folder *store.Folder, from uint64, visit func(*store.Entry, []Command) error) (*Summary, error) {
	checkpoint, err := folder.CheckpointBefore(from)
	if err != nil {
		return nil, err
	}
	state, last := newState(), store.Entry{}
	if checkpoint != nil {
		if state, err = decodeState(checkpoint.State); err != nil {
			return nil, err
		}
		last = checkpoint.Last
	}
	index := store.NewOpenIndex(state.Open.stored())
	err = folder.Walk(checkpoint, func(e *store.Entry) error {
		if startsSegment(e) && e.Index > state.Open.First {
			state.endSegment(&last)
			index = store.NewOpenIndex(state.Open.stored())
		}
		last = *e
		a := applier{replicaState: state, index: index}
		if err := a.apply(e); err != nil {
			return fmt.Errorf("entry %d: %w", e.Index, err)
		}
		if visit == nil || e.Index < from {
			return nil
		}
		return visit(e, describeCommands(e, a.results))
	})
	return state.summary(), err
}

// Summary is what a folder's log amounts to.
type Summary struct {
	Head
	// Time is that of the last entry with commands, in epoch ms.
	Time     int64
	Topics   int
	Messages int64
	// PrunedCheckpoints is for store.Folder.Check.
	PrunedCheckpoints []uint64

	state *replicaState
}

func (s *replicaState) summary() *Summary {
	summary := &Summary{Head: s.head(), Time: s.Time, Topics: len(s.Topics), PrunedCheckpoints: s.prunedCheckpoints(), state: s}
	for _, topic := range s.Topics {
		for _, q := range topic.Queues {
			summary.Messages += q.Max - q.Min
		}
	}
	return summary
}

// Tables returns a value that encodes as JSON to the topics, offsets, groups and routes,
// and the accounts without their secrets.
func (s *Summary) Tables() any {
	shown := *s.state
	shown.Accounts = acl.NewTable(acl.WithoutSecrets(shown.Accounts.Accounts()))
	return &shown
}

// describeCommands decodes an entry that has been applied, and so is well formed.
func describeCommands(e *store.Entry, results []Result) []Command {
	commands := make([]Command, len(results))
	rest := e.Data[min(EntryHeaderSize, len(e.Data)):]
	for i, result := range results {
		commands[i] = Command{Position: e.End() - int64(len(rest)), Result: result}
		var f frame
		f, rest, _ = nextFrame(rest)
		commands[i].decode(f)
	}
	return commands
}

// binaryFields is what the commands that are not JSON may hold.
type binaryFields struct {
	Group     string `json:"group,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Queue     *int64 `json:"queue,omitempty"`
	Offset    *int64 `json:"offset,omitempty"`
	Producer  string `json:"producer,omitempty"`
	Sequence  *int64 `json:"sequence,omitempty"`
	Count     int64  `json:"count,omitempty"`
	Handle    int64  `json:"handle,omitempty"`
	HandleDue int64  `json:"handleDue,omitempty"`
	Due       int64  `json:"due,omitempty"`
	Millis    int64  `json:"ms,omitempty"`
}

func (c *Command) decode(f frame) {
	k, payload := f.kind(), f.payload()
	if change := newChange[k]; change != nil {
		c.Name, c.Fields = reflect.TypeOf(change()).Elem().Name(), payload
		if k == kindChangeAccounts {
			c.Fields = withoutSecrets(payload)
		}
		return
	}
	if k.hasRecord() {
		c.Record = new(message.Record)
		payload, _ = c.Record.Decode(payload)
	}
	var fields binaryFields
	read := func(name string, numbers ...*int64) {
		c.Name = name
		payload, _ = readNumbers(payload, numbers...)
	}
	switch k {
	case kindAppend:
		read("Append")
	case kindTimer:
		read("Timer", &fields.Due)
	case kindHalf:
		read("Half")
	case kindRelease:
		read("Release", &fields.HandleDue, &fields.Handle, &fields.Due)
	case kindCarry:
		read("Carry", &fields.HandleDue, &fields.Handle)
	case kindCancel:
		read("Cancel", &fields.HandleDue, &fields.Handle)
	case kindElapse:
		read("Elapse", &fields.Millis)
	case kindAdmit, kindDeliver, kindHide, kindAcknowledge, kindDeadLetter, kindKeep:
		c.Name = popCommandNames[k]
		fields.describePop(k, payload)
	case kindSequence:
		fields.Sequence = new(int64)
		read("Sequence", fields.Sequence, &fields.Count)
		fields.Producer = string(payload)
	case kindRepeat:
		fields.Sequence = new(int64)
		read("Repeat", &fields.Millis, fields.Sequence, &fields.Count)
		fields.Producer = string(payload)
	case kindOffset:
		var split int64
		fields.Queue, fields.Offset = new(int64), new(int64)
		read("CommitOffset", fields.Queue, fields.Offset, &split)
		fields.Group, fields.Topic = string(payload[:split]), string(payload[split:])
	}
	c.Queued = c.Result.Outcome == Done && (k == kindAppend || k == kindDeadLetter || k == kindRelease && fields.Due == 0)
	if fields != (binaryFields{}) {
		c.Fields = marshal(fields)
	}
}

var popCommandNames = map[kind]string{
	kindAdmit: "Admit", kindDeliver: "Deliver", kindHide: "Hide", kindAcknowledge: "Acknowledge", kindDeadLetter: "DeadLetter", kindKeep: "Keep",
}

// describePop gives the queue of a POP command, and the offset if it is about one message.
func (f *binaryFields) describePop(k kind, payload []byte) {
	in := &rows{b: payload}
	at := in.groupQueue()
	f.Group, f.Topic, f.Queue = at.Group, at.Topic, new(int64(at.Queue))
	if k != kindAdmit && k != kindDeliver {
		f.Offset = new(in.number())
	}
}

// Name returns the outcome in a word or two.
func (o Outcome) Name() string {
	return map[Outcome]string{
		Done: "done", Unchanged: "unchanged", NoQueue: "no queue", Duplicate: "duplicate", Stale: "stale", NoRoom: "no room", Forgotten: "forgotten",
	}[o]
}
