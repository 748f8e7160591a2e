package history

import "time"

// clockNews is how long a group may take to notice that clocks have changed. It outlasts a frozen node.
const clockNews = 5 * time.Second

// ClockChange is a node's wall clock being set to the true time plus Offset.
type ClockChange struct {
	At     time.Duration `json:"at"`
	Node   string        `json:"node"`
	Offset time.Duration `json:"offset"`
}

// TimeError returns how far behind (not above 0) and ahead the group's time may rightly have been between
// two moments. Wrong clocks count only while a majority has them.
func (h *History) TimeError(from, to time.Duration) (behind, ahead time.Duration) {
	wrong := map[string]time.Duration{}
	for i, change := range h.Clocks {
		if change.At > to {
			break
		}
		wrong[change.Node] = change.Offset
		if change.Offset == 0 {
			delete(wrong, change.Node)
		}
		over := i+1 < len(h.Clocks) && h.Clocks[i+1].At+clockNews < from
		if over || len(wrong) <= h.Nodes/2 {
			continue
		}
		for _, offset := range wrong {
			behind, ahead = min(behind, offset), max(ahead, offset)
		}
	}
	return behind, ahead
}

// LastClockOffset returns the offset of the clock that was set last. Once faults are healed, all have it.
func (h *History) LastClockOffset() time.Duration {
	if len(h.Clocks) == 0 {
		return 0
	}
	return h.Clocks[len(h.Clocks)-1].Offset
}
