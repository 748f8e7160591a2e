package workload

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	plainTopic  = "plain"
	plainQueues = 3
	// sendInterval is the mean time between two sends, over all nodes.
	sendInterval = 12 * time.Millisecond
	maxInFlight  = 16
)

// queues has a producer and a reader on each node, and one reader that goes back to old messages.
var queues = Workload{
	Name:   "queues",
	Topics: map[string]int32{plainTopic: plainQueues, hoardTopic: 1},
	Proof:  []history.Kind{history.Send, history.Pull},
	// Readers need something to read, even if the first fault refuses every send.
	Prepare: func(e *Env) error {
		c := e.newClient("first", e.cluster.Leader())
		for queue := range int32(plainQueues) {
			c.send(history.Op{Kind: history.Send, Topic: plainTopic, Queue: queue, Messages: c.newMessage()}, 0, "")
		}
		return nil
	},
	Start: func(e *Env) {
		for i, node := range e.cluster.Nodes {
			e.Go(e.newClient("producer-"+node.Name, node).produce)
			reader := e.newClient("reader-"+node.Name, node)
			e.Go(func() { reader.tail(plainTopic, int32(i%plainQueues), nil) })
		}
		e.Go(e.newClient("rereader", nil).reread)
		crashes := 0
		e.onCrash = append(e.onCrash, func() {
			crashes++
			e.sendHalfAFrame(fmt.Sprintf("cut-%d", crashes))
		})
	},
}

// produce does not wait for replies, so that sends are in flight whenever a fault strikes. It repeats some
// of those that were not acknowledged.
func (c *client) produce() {
	rng, slots := c.rand(c.name), make(chan struct{}, maxInFlight)
	for serial := 0; pace(c.load, rng, sendInterval*time.Duration(len(c.cluster.Nodes))); serial++ {
		op := history.Op{Kind: history.Send, Topic: plainTopic, Queue: rng.Int32N(plainQueues)}
		for i := range []int{1, 1, 1, 1, 2, 5}[rng.IntN(6)] {
			op.Messages = append(op.Messages, history.Message{ID: fmt.Sprintf("%s-%d.%d", c.pinned.Name, serial, i)})
		}
		repeat := rng.IntN(4) == 0
		slots <- struct{}{}
		c.Go(func() {
			if c.send(op, 0, "").Outcome != history.OK && repeat {
				c.send(op, 0, "")
			}
			<-slots
		})
	}
}

// send sends op's messages, and returns op as it was recorded.
func (c *client) send(op history.Op, sysFlag int32, properties message.Properties) history.Op {
	op.Messages = slices.Clone(op.Messages)
	if reply := c.call(&op, sendRequest(&op, sysFlag, properties)); reply != nil {
		malformed(&op, place(op.Messages, reply))
	}
	c.rec.Finish(op)
	return op
}

func place(messages []history.Message, reply *remoting.Command) error {
	sent, malformed := remoting.DecodeSent(reply)
	ids := strings.Split(sent.IDs, ",")
	if len(ids) != len(messages) {
		return fmt.Errorf("%d IDs for %d messages", len(ids), len(messages))
	}
	for i := range messages {
		_, position, err := message.ParseMessageID(ids[i])
		messages[i].Offset, messages[i].Position, malformed = sent.Offset+int64(i), position, errors.Join(malformed, err)
	}
	return malformed
}

// sendHalfAFrame is a client that dies in the middle of a send.
func (e *Env) sendHalfAFrame(id string) {
	node := e.cluster.Leader()
	op := history.Op{
		Kind: history.Send, Client: "crasher", Node: node.Name, Start: e.rec.Now(), Outcome: history.Failed, Error: "frame cut short",
		Topic: plainTopic, Messages: []history.Message{{ID: id}},
	}
	if socket, err := net.DialTimeout("tcp", node.BrokerAddr, roamingTimeout); err == nil {
		frame := remoting.AppendFrame(nil, sendRequest(&op, 0, ""))
		_, _ = socket.Write(frame[:len(frame)-1]) // it has failed either way
		_ = socket.Close()
	}
	e.rec.Finish(op)
}
