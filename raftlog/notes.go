package raftlog

import (
	"reflect"

	"github.com/keelmq/keelmq/internal/pause"
)

// saveNotesLoop keeps the sightings and the terms' starts over a restart. Older ones are still true.
func (g *Group) saveNotesLoop() {
	saved := map[string]any{}
	for running := true; running; {
		running = pause.UntilTick(g.ctx, markInterval)
		for name, value := range map[string]any{sightingsName: g.sightings.all(), termsName: g.termStarts.all()} {
			if reflect.DeepEqual(value, saved[name]) || g.Err() != nil {
				continue
			}
			written := g.notes.Write(name, value)
			if written {
				saved[name] = value
			}
		}
	}
}
