package pending

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
)

// BytesPerEntry bounds what background work puts into one entry, so that sends get in between.
const BytesPerEntry = 256 << 10

// Writer commits a long run of commands, about BytesPerEntry at a time.
type Writer struct {
	lead *raftlog.Leadership
	// Commands is those that are not committed yet.
	Commands fsm.Commands
	// done counts those that changed the state.
	done int
}

// Writer returns an empty Writer.
func (p *Pending) Writer() *Writer { return &Writer{lead: p.lead} }

// Add takes w.Commands with one more.
func (w *Writer) Add(commands fsm.Commands) error {
	w.Commands = commands
	if len(commands) < BytesPerEntry {
		return nil
	}
	return w.Flush()
}

// Flush commits what is left.
func (w *Writer) Flush() error {
	if len(w.Commands) == 0 {
		return nil
	}
	results, err := w.lead.Do(w.Commands)
	w.Commands = w.Commands[:0]
	for _, result := range results {
		if result.Outcome == fsm.Done {
			w.done++
		}
	}
	return err
}
