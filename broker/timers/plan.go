package timers

import (
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/message"
)

// Plan is what a message's properties ask for, beyond being enqueued.
type Plan struct {
	// Half marks a transaction's message, which waits for its decision.
	Half bool
	// Due, if not zero, is when to enqueue it, in epoch ms.
	Due int64
	// Recallable marks a timer, as opposed to a delay level.
	Recallable bool
}

// maxDelay, in ms, is a leap year.
const maxDelay = 366 * 24 * 3600 * 1000

// PlanOf reads a message's properties in one pass. A time that has passed asks for nothing.
func (t *Timers) PlanOf(properties message.Properties) (plan Plan, err error) {
	var level, seconds, ms, at string
	for name, value := range properties.All() {
		switch name {
		case message.PropertyTransaction:
			plan.Half = strings.EqualFold(value, "true")
		case message.PropertyDelayLevel:
			level = value
		case message.PropertyTimerDelaySec:
			seconds = value
		case message.PropertyTimerDelayMs:
			ms = value
		case message.PropertyTimerDeliverMs:
			at = value
		}
	}
	if level == "" && seconds == "" && ms == "" && at == "" {
		return plan, nil
	}
	number := func(name, text string) int64 {
		n, parseErr := strconv.ParseInt(text, 10, 50) // small enough for the sums below
		if parseErr != nil {
			err = message.Errorf(message.Illegal, "property %s is not a whole number in range: %.40q", name, text)
		}
		return n
	}
	if level != "" {
		n := number(message.PropertyDelayLevel, level)
		if n > 0 || err != nil {
			plan.Due = t.DueAtLevel(n)
			return plan, err
		}
	}
	now, due := t.now(), int64(0)
	switch {
	case seconds != "":
		due = after(now, 1000*number(message.PropertyTimerDelaySec, seconds))
	case ms != "":
		due = after(now, number(message.PropertyTimerDelayMs, ms))
	case at != "":
		due = number(message.PropertyTimerDeliverMs, at)
	}
	if err == nil && due-now > maxDelay+1 {
		err = message.Errorf(message.Illegal, "the delivery time is more than 366 days ahead")
	}
	if due > now {
		plan.Due, plan.Recallable = due, true
	}
	return plan, err
}

// after adds a millisecond, since now was rounded down and nothing may be early.
func after(now, delay int64) int64 {
	if delay <= 0 {
		return now
	}
	return now + delay + 1
}

// DueAtLevel returns when a message of a delay level is due. A level out of range means the nearest.
func (t *Timers) DueAtLevel(level int64) int64 {
	levels := t.opts.DelayLevels
	return after(t.now(), levels[min(max(level, 1), int64(len(levels)))-1].Milliseconds())
}

// WithoutSchedule drops the properties that would hold a copy of a message back once more.
func WithoutSchedule(properties message.Properties) message.Properties {
	return properties.Without(message.PropertyDelayLevel, message.PropertyTimerDelaySec, message.PropertyTimerDelayMs, message.PropertyTimerDeliverMs)
}
