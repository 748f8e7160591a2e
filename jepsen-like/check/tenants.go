package check

import "github.com/keelmq/keelmq/jepsen-like/history"

// tenants: whatever one topic has pending, the few timers, retries and half messages of the others are taken.
func (c *checker) tenants() {
	for op := range c.Of(history.Schedule, history.Prepare) {
		if op.RefusedFor(history.PendingLimit) {
			c.report(Starved, evidence{op}, "%s was refused in %s: %s", op.Messages[0].ID, op.Topic, op.Error)
		}
	}
}
