package pending

import (
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
)

const tidyInterval = 100 * time.Millisecond

// submitLimit has the group plan with this leader's memory. It does not wait.
func (p *Pending) submitLimit() {
	if p.replica.PendingLimit() != p.opts.Memory {
		p.lead.Go(fsm.Encode(fsm.LimitPending{Memory: p.opts.Memory}), func([]fsm.Result, error) {}) // Tidy tries again
	}
}

// CheckRoom saves the log a record that Commit would refuse.
func (p *Pending) CheckRoom(topic string) error {
	if !p.replica.HasRoomForPending(topic) {
		return NoRoom(topic)
	}
	return nil
}

// NoRoom is the refusal of a pending message beyond its topic's share.
func NoRoom(topic string) error {
	if group, isRetry := strings.CutPrefix(topic, message.RetryTopicPrefix); isRetry {
		return message.Errorf(message.Unavailable,
			"group %s is at its limit of pending retries: nothing was stored. `keelmq pending --group %[1]s` lists them", group)
	}
	return message.Errorf(message.Unavailable,
		"topic %s is at its limit of pending delayed and transactional messages: nothing was stored. `keelmq pending --topic %[1]s` lists them", topic)
}

// Tidy frees the records of deleted topics.
func (p *Pending) Tidy() {
	housekeeping.Every(p.lead.Context(), tidyInterval, func() {
		if p.lead.Context().Err() == nil {
			p.submitLimit()
			_ = p.sweep() // the next round tries again
		}
	})
}

func (p *Pending) sweep() error {
	needed := p.replica.PendingNeedsSweep()
	for from := int64(0); needed; {
		sweep, due := p.replica.Pending().NextSweep(from)
		if !due {
			break
		}
		if err := p.lead.Change(sweep); err != nil {
			return err
		}
		from = sweep.From
	}
	return nil
}
