package remotingfront

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
)

// entryWriter commits a long run of commands, about movedPerEntry bytes at a time.
type entryWriter struct {
	lead *raftlog.Leadership
	// commands is those that are not committed yet.
	commands fsm.Commands
	// done counts those that changed the state.
	done int
}

// add takes w.commands with one more.
func (w *entryWriter) add(commands fsm.Commands) error {
	w.commands = commands
	if len(commands) < movedPerEntry {
		return nil
	}
	return w.flush()
}

func (w *entryWriter) flush() error {
	if len(w.commands) == 0 {
		return nil
	}
	results, err := w.lead.Do(w.commands)
	w.commands = w.commands[:0]
	for _, result := range results {
		if result.Outcome == fsm.Done {
			w.done++
		}
	}
	return err
}
