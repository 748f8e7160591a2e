package workload

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/remoting"
)

const (
	offsetsTopic = "offsets"
	registers    = 3
	// offsetsAhead is how many offsets are kept in stock, for times when sends are refused.
	offsetsAhead = 400
)

// offsets commits and queries consumer offsets. No value is committed twice.
var offsets = Workload{
	Name:   "offsets",
	Topics: map[string]int32{offsetsTopic: 1},
	Proof:  []history.Kind{history.CommitOffset, history.QueryOffset},
	Start: func(e *Env) {
		var serial, end atomic.Int64
		filler := e.newClient(tinyPrefix+"offsets", nil)
		filler.timeout = pinnedTimeout
		filler.stock(&serial, &end)
		e.Go(func() {
			for rng := e.rand(filler.name); pace(e.load, rng, 20*time.Millisecond); {
				filler.stock(&serial, &end)
			}
		})
		e.onEachNode("offsets", 25*time.Millisecond, func(c *client, rng *rand.Rand) {
			group := fmt.Sprintf("group-%d", rng.IntN(registers))
			if rng.IntN(3) == 0 && serial.Load()+int64(len(e.cluster.Nodes)) < end.Load() {
				op := history.Op{Kind: history.CommitOffset, Key: group, Value: serial.Add(1)}
				header := remoting.CommitHeader{Group: group, Topic: offsetsTopic, Offset: op.Value}
				c.do(op, remoting.NewCommand(remoting.UpdateConsumerOffset, header.Fields()...))
				return
			}
			op := history.Op{Kind: history.QueryOffset, Key: group}
			header := remoting.GroupOffsetHeader{Group: group, Topic: offsetsTopic}
			reply := c.call(&op, remoting.NewCommand(remoting.QueryConsumerOffset, header.Fields()...), remoting.QueryNotFound)
			if reply != nil && reply.Code == remoting.Success {
				offset, err := remoting.DecodeOffsetReply(reply)
				op.Value = offset
				malformed(&op, err)
			}
			c.rec.Finish(op)
		})
	},
}

// stock moves the end of the queue well beyond the offsets that are committed, since none past it is stored.
// It gives up at a send that fails.
func (c *client) stock(serial, end *atomic.Int64) {
	for end.Load() <= serial.Load()+offsetsAhead {
		op := history.Op{Kind: history.Send, Topic: offsetsTopic}
		for range offsetsAhead / 4 {
			op.Messages = append(op.Messages, c.newMessage()...)
		}
		if op = c.send(op, 0, ""); op.Outcome != history.OK {
			return
		}
		end.Store(op.Messages[len(op.Messages)-1].Offset)
	}
}

// A topic's value is its two queue counts, each from 1 to maxQueues.
const maxQueues = 16

func topicValue(read, write int32) int64 { return int64(read)*100 + int64(write) }

// topics creates, changes, deletes and reads topics.
var topics = Workload{
	Name:  "topics",
	Proof: []history.Kind{history.SetTopic, history.GetTopic},
	Start: func(e *Env) {
		e.onEachNode("topics", 50*time.Millisecond, func(c *client, rng *rand.Rand) {
			topic := fmt.Sprintf("topic-%d", rng.IntN(registers))
			switch choice := rng.IntN(12); {
			case choice == 0:
				c.do(history.Op{Kind: history.SetTopic, Key: topic}, remoting.NewCommand(remoting.DeleteTopicInBroker, remoting.Text("topic", topic)))
			case choice < 4:
				read, write := 1+rng.Int32N(maxQueues), 1+rng.Int32N(maxQueues)
				c.do(history.Op{Kind: history.SetTopic, Key: topic, Value: topicValue(read, write)}, updateTopic(topic, read, write))
			default:
				c.getTopic(topic)
			}
		})
	},
}

func (c *client) getTopic(topic string) {
	op := history.Op{Kind: history.GetTopic, Key: topic}
	reply := c.call(&op, remoting.NewCommand(remoting.GetTopicConfig, remoting.Text("topic", topic)), remoting.TopicNotExist)
	if reply != nil && reply.Code == remoting.Success {
		var config remoting.TopicConfig
		malformed(&op, remoting.Unmarshal(reply.Body, &config))
		op.Value = topicValue(config.ReadQueues, config.WriteQueues)
	}
	c.rec.Finish(op)
}

// onEachNode pins a client to each node, so that a deposed leader is always being asked. interval is the
// mean time between two steps, over all nodes.
func (e *Env) onEachNode(name string, interval time.Duration, step func(*client, *rand.Rand)) {
	for _, node := range e.cluster.Nodes {
		c := e.newClient(name+"-"+node.Name, node)
		c.timeout = roamingTimeout
		e.Go(func() {
			for rng := e.rand(c.name); pace(e.load, rng, interval*time.Duration(len(e.cluster.Nodes))); {
				step(c, rng)
			}
		})
	}
}
