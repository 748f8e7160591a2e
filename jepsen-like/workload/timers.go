package workload

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

const (
	timersTopic = "timers"
	// firstLevel is the delay of level 1.
	firstLevel = time.Second
	// farFuture is beyond any jump of the clocks.
	farFuture = 30 * 24 * time.Hour
)

// timers sends messages with a delay level, a delay or a time. Early in a run some outlast retention.
var timers = Workload{
	Name:   "timers",
	Topics: map[string]int32{timersTopic: 1},
	Proof:  []history.Kind{history.Schedule},
	Start: func(e *Env) {
		e.watch(timersTopic, nil)
		e.onEachNode("timers", 100*time.Millisecond, func(c *client, rng *rand.Rand) {
			now := c.rec.Now()
			delay := time.Duration(rng.Int64N(int64(max(time.Second, min(c.rec.Duration-now, 15*time.Second))))).Truncate(time.Millisecond)
			name, value := message.PropertyTimerDeliverMs, time.Now().Add(delay).UnixMilli()
			switch rng.IntN(4) {
			case 0:
				name, value, delay = message.PropertyDelayLevel, 1, firstLevel
			case 1:
				name, value = message.PropertyTimerDelayMs, delay.Milliseconds()
			}
			c.send(history.Op{Kind: history.Schedule, Topic: timersTopic, Messages: c.newMessage(), Due: now + delay},
				0, message.Properties("").With(name, strconv.FormatInt(value, 10)))
		})
	},
}

func delayedBy(delay time.Duration) message.Properties {
	return message.Properties("").With(message.PropertyTimerDelayMs, strconv.FormatInt(delay.Milliseconds(), 10))
}

// newMessage names a message after a client that sends one at a time.
func (c *client) newMessage() []history.Message {
	c.sent++
	return []history.Message{{ID: fmt.Sprintf("%s-%d", c.name, c.sent)}}
}

// watch tails the only queue of a topic.
func (e *Env) watch(topic string, seen func(history.Message)) {
	c := e.newClient("watcher-"+topic, nil)
	e.Go(func() { c.tail(topic, 0, seen) })
}
