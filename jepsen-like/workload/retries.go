package workload

import (
	"math/rand/v2"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	workTopic  = "work"
	retryGroup = "workers"
	retryTopic = message.RetryTopicPrefix + retryGroup
	deadTopic  = message.DeadLetterPrefix + retryGroup
)

// retries is a consumer that fails every message: once into the retry topic, and from there, as its limit
// is one retry, into the dead letters.
var retries = Workload{
	Name:   "retries",
	Topics: map[string]int32{workTopic: 1, retryTopic: 1, deadTopic: 1},
	Proof:  []history.Kind{history.Schedule},
	Start: func(e *Env) {
		e.onEachNode("work", 150*time.Millisecond, func(c *client, _ *rand.Rand) {
			c.send(history.Op{Kind: history.Send, Topic: workTopic, Messages: c.newMessage()}, 0, "")
		})
		e.watch(workTopic, e.newClient("first-failure", nil).sendBack(retryTopic, firstLevel))
		e.watch(retryTopic, e.newClient("second-failure", nil).sendBack(deadTopic, 0))
		e.watch(deadTopic, nil)
	},
}

func (c *client) sendBack(to string, delay time.Duration) func(history.Message) {
	return func(m history.Message) {
		if c.load.Err() != nil {
			return
		}
		op := history.Op{Kind: history.Schedule, Topic: to, Messages: []history.Message{{ID: m.ID}}, Due: c.rec.Now() + delay}
		header := remoting.SendBackHeader{Group: retryGroup, Position: m.Position, Level: 1, RetryLimit: 1}
		c.call(&op, remoting.NewCommand(remoting.SendMessageBack, header.Fields()...))
		c.rec.Finish(op)
	}
}
