package pending

import (
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
)

// adoptedAtOnce bounds how long an AdoptPending holds Commit.
const adoptedAtOnce = 4096

// Adopt tells the state the topics of the records that were stored in format 1.
func (p *Pending) Adopt() {
	for pause := tidyInterval; ; pause = min(2*pause, time.Minute) {
		if !p.replica.HasUnadoptedPending() {
			return
		}
		_ = p.adoptOnce() // what is left is tried again
		select {
		case <-time.After(pause):
		case <-p.lead.Context().Done():
			return
		}
	}
}

func (p *Pending) adoptOnce() (err error) {
	pending, records := p.replica.Pending(), p.replica.Records()
	byTopic, count := map[string][]fsm.Handle{}, 0
	flush := func() error {
		var changes []fsm.Change
		for topic, handles := range byTopic {
			changes = append(changes, fsm.Adopt(topic, handles))
		}
		clear(byTopic)
		count = 0
		if changes == nil {
			return nil
		}
		return p.lead.Change(changes...)
	}
	adopt := func(h fsm.Handle) bool {
		if record, _, gone := p.Inspect(records, h); gone == nil && record.Topic != "" {
			topic := strings.Clone(record.Topic)
			byTopic[topic], count = append(byTopic[topic], h), count+1
		}
		if count == adoptedAtOnce {
			err = flush()
		}
		return err == nil
	}
	pending.Halves(-1, func(h fsm.Half, _ *fsm.Owner) bool { return h.Owner != 0 || adopt(h.Handle) })
	if err == nil {
		pending.Timers(fsm.Handle{}, func(t fsm.Timer) bool { return adopt(t.Handle) })
	}
	if err != nil {
		return err
	}
	return flush()
}
