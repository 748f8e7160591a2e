package workload

import (
	"math/rand/v2"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

// This file is for workloads whose consumers are programs of their own.

// NameServers returns every node's name server address.
func (e *Env) NameServers() (addrs []string) {
	for _, n := range e.cluster.Nodes {
		addrs = append(addrs, n.NamesrvAddr)
	}
	return addrs
}

// Feed sends a message to the only queue of a topic about once in an interval, until the load stops.
func (e *Env) Feed(topic string, interval time.Duration, properties func(*rand.Rand) message.Properties) {
	e.onEachNode(topic, interval, func(c *client, rng *rand.Rand) {
		c.send(history.Op{Kind: history.Send, Topic: topic, Messages: c.newMessage()}, 0, properties(rng))
	})
}

// Watch tails the only queue of a topic.
func (e *Env) Watch(topic string) { e.watch(topic, nil) }

// Handled records that a group's application has accepted or failed the message with that body.
func (e *Env) Handled(group string, body []byte, accepted bool) {
	op := history.Op{
		Kind: history.Handle, Client: group, Key: group, Start: e.rec.Now(), Outcome: history.Failed,
		Topic: e.rec.FailingGroups[group], Messages: []history.Message{{ID: identify(body)}},
	}
	if accepted {
		op.Outcome = history.OK
	}
	e.rec.Finish(op)
}
