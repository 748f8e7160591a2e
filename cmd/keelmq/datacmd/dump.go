package datacmd

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// Line is one command of the log, or an entry without any.
type Line struct {
	Index uint64 `json:"index"`
	Term  uint64 `json:"term"`
	// Committed is false if the folder does not know the entry to be committed.
	Committed bool   `json:"committed"`
	Position  int64  `json:"position"`
	Command   string `json:"command"`
	// Outcome is empty if the command did what it says.
	Outcome string          `json:"outcome,omitempty"`
	Message *Message        `json:"message,omitempty"`
	Fields  json.RawMessage `json:"fields,omitempty"`
}

// Message is a record as it is stored: its body may be compressed.
type Message struct {
	Topic string `json:"topic"`
	Queue int32  `json:"queue"`
	// Offset is nil unless the command put the message into its queue.
	Offset     *int64            `json:"offset,omitempty"`
	Stored     time.Time         `json:"stored"`
	SysFlag    int32             `json:"sysFlag"`
	Properties map[string]string `json:"properties"`
	Size       int               `json:"size"`
	Body       []byte            `json:"body,omitempty"`
}

// Selection chooses what to dump. Its zero value is everything but the bodies.
type Selection struct {
	// From and To are the first and the last entry.
	From, To uint64
	// Topic leaves only the messages of one topic.
	Topic  string
	Bodies bool
}

var errPastSelection = errors.New("the selection has ended")

// Dump calls emit with each selected line, which is valid only during the call.
// At damage it stops with an error: a later From gets past that.
func (f *Folder) Dump(ctx context.Context, s Selection, emit func(*Line) error) error {
	_, err := fsm.Inspect(f.log, s.From, func(e *store.Entry, commands []fsm.Command) error {
		if s.To != 0 && e.Index > s.To {
			return errPastSelection
		}
		if len(commands) == 0 {
			commands = append(commands, withoutCommands(e))
		}
		for _, c := range commands {
			if s.Topic != "" && (c.Record == nil || c.Record.Topic != s.Topic) {
				continue
			}
			line := Line{
				Index: e.Index, Term: e.Term, Committed: f.Manifest != nil || e.Index <= f.log.Committed,
				Position: c.Position, Command: c.Name, Message: messageOf(&c, s.Bodies), Fields: c.Fields,
			}
			if c.Result.Outcome != fsm.Done {
				line.Outcome = c.Result.Outcome.Name()
			}
			if err := emit(&line); err != nil {
				return err
			}
		}
		if e.Index == s.To {
			return errPastSelection // before any damage that follows
		}
		return context.Cause(ctx)
	})
	if errors.Is(err, errPastSelection) {
		return nil
	}
	return err
}

func withoutCommands(e *store.Entry) fsm.Command {
	switch e.Kind {
	case fsm.EntryConfiguration:
		members := struct {
			Members []raftlog.Seat `json:"members"`
		}{raftlog.Seats(e.Data)}
		return fsm.Command{Name: "Configuration", Position: e.Position, Fields: remoting.Marshal(members)}
	case fsm.EntryNoop:
		return fsm.Command{Name: "Noop", Position: e.Position}
	}
	return fsm.Command{Name: "Barrier", Position: e.Position}
}

func messageOf(c *fsm.Command, withBody bool) *Message {
	r := c.Record
	if r == nil {
		return nil
	}
	m := &Message{
		Topic: r.Topic, Queue: r.QueueID, Stored: time.UnixMilli(r.StoreTime).UTC(), SysFlag: r.SysFlag,
		Properties: maps.Collect(r.Properties.All()), Size: len(r.Body),
	}
	if c.Queued {
		m.Offset = &c.Result.Offset
	}
	if withBody {
		m.Body = r.Body
	}
	return m
}

// State returns what the whole log amounts to: topics, offsets, groups, routes,
// and the accounts without their secrets.
func (f *Folder) State() (any, error) {
	summary, err := fsm.Inspect(f.log, math.MaxUint64, nil)
	if err != nil {
		return nil, err
	}
	return summary.Tables(), nil
}
