package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	popTopic  = "popped"
	popQueues = 2
	// messageGroups is a multiple of popQueues, so that each queue has several.
	messageGroups = 8
	popConsumers  = 3 // in each group
	popRetries    = 2
	// popHold is short, because an invisible time is known to run only from the start of its receive.
	popHold       = 300 * time.Millisecond
	invisibleTime = time.Second
	// receiveTimeout is long, because each reply that is lost costs its messages an attempt.
	receiveTimeout = 2 * time.Second
	// One message in poisonEvery is not acknowledged while the load lasts, and so becomes a dead letter.
	poisonEvery = 16
)

var popGroups = map[string]history.PopGroup{
	"poppers":         {Topic: popTopic},
	"orderly-poppers": {Topic: popTopic, Orderly: true},
}

// pop has two groups that receive one topic by POP. Once the load stops, they acknowledge all that they get.
var pop = Workload{
	Name:      "pop",
	Topics:    popTopics(),
	PopGroups: popGroups,
	Proof:     []history.Kind{history.Receive, history.Hide, history.Acknowledge},
	Prepare:   createPopGroups,
	Start: func(e *Env) {
		e.onEachNode("pop", 100*time.Millisecond, func(c *client, rng *rand.Rand) {
			key := rng.Int32N(messageGroups)
			op := history.Op{Kind: history.Send, Topic: popTopic, Queue: key % popQueues, Key: fmt.Sprintf("key-%d", key), Messages: c.newMessage()}
			c.send(op, 0, message.Properties("").With(message.PropertyMessageGroup, op.Key))
		})
		for queue := range int32(popQueues) {
			c := e.newClient(fmt.Sprintf("pop-minimum-%d", queue), nil)
			e.Go(func() { c.watchMinimum(popTopic, queue) })
		}
		for group := range popGroups {
			e.watch(message.DeadLetterPrefix+group, nil)
			for i := range popConsumers {
				name := fmt.Sprintf("%s-%d", group, i)
				p := &popper{client: e.newClient(name, nil), handles: e.newClient(name+"-handles", nil), group: group}
				p.timeout = receiveTimeout
				e.Go(p.run)
			}
		}
	},
}

func popTopics() map[string]int32 {
	topics := map[string]int32{popTopic: popQueues}
	for group := range popGroups {
		topics[message.DeadLetterPrefix+group] = 1
	}
	return topics
}

func createPopGroups(e *Env) error {
	const tries = 5 // a busy machine may cause an election
	c := e.newClient("pop-setup", e.cluster.Leader())
	for name, group := range popGroups {
		config := remoting.DefaultGroupConfig(name)
		config.RetryMaxTimes, config.Orderly = popRetries, group.Orderly
		var op history.Op
		for try := 0; try < tries && op.Outcome != history.OK; try++ {
			c.call(&op, remoting.NewCommand(remoting.UpdateGroup).WithBody(remoting.Marshal(config)))
		}
		if op.Outcome != history.OK {
			return fmt.Errorf("create the group %s: %s", name, op.Error)
		}
	}
	return nil
}

// popper is one consumer. It uses its handles on a second connection, which mostly goes to another node.
type popper struct {
	*client
	handles *client
	group   string
}

func (p *popper) run() {
	for rng := p.rand(p.name); pace(p.life, rng, 100*time.Millisecond); {
		for _, receive := range p.receive(1 + rng.Int32N(4)) {
			p.rec.Finish(receive)
			for _, m := range receive.Messages {
				delivery := history.Op{Key: p.group, Topic: popTopic, Queue: receive.Queue, Messages: []history.Message{m}, Value: receive.Value}
				own := rand.New(rand.NewPCG(rng.Uint64(), 0))
				p.Go(func() { p.handle(delivery, own) })
			}
		}
	}
}

// receive makes one request, and returns an operation for each queue that it has messages from, or else one with none.
func (p *popper) receive(count int32) (ops []history.Op) {
	op := history.Op{Kind: history.Receive, Key: p.group, Topic: popTopic}
	header := remoting.PopHeader{
		Group: p.group, Topic: popTopic, Queue: -1, MaxCount: count, Invisible: invisibleTime, Hold: popHold, FromFirst: true,
		Subscription: remoting.Subscription{Expression: "*"},
	}
	reply := p.call(&op, remoting.NewCommand(remoting.PopMessage, header.Fields()...), remoting.PollingTimeout)
	if reply == nil || reply.Code == remoting.PollingTimeout {
		return []history.Op{op}
	}
	popped, headerErr := remoting.DecodePopReply(reply)
	byQueue, err := decodePopped(reply.Body)
	if malformed(&op, errors.Join(err, headerErr)); op.BadReply {
		return []history.Op{op}
	}
	op.Value, op.Due = int64(popped.Receipt), op.Start+invisibleTime
	for queue, messages := range byQueue {
		op.Queue, op.Messages = queue, messages
		ops = append(ops, op)
	}
	return ops
}

// decodePopped leaves out the positions, since retention moves a message in flight.
func decodePopped(records []byte) (byQueue map[int32][]history.Message, err error) {
	byQueue = map[int32][]history.Message{}
	for len(byQueue) == 0 || len(records) > 0 {
		var r message.Record
		if records, err = r.Decode(records); err != nil {
			return nil, err
		}
		byQueue[r.QueueID] = append(byQueue[r.QueueID], history.Message{ID: identify(r.Body), Offset: r.QueueOffset})
	}
	return byQueue, nil
}

// handle does with a delivery what some application might.
func (p *popper) handle(delivery history.Op, rng *rand.Rand) {
	if p.load.Err() == nil {
		fate, work := rng.IntN(12), 30*time.Millisecond
		switch {
		case fate == 0: // abandoned
			return
		case fate == 1 || hash(delivery.Messages[0].ID)%poisonEvery == 0: // given back, at once or soon
			p.hide(delivery, time.Duration(rng.IntN(3))*invisibleTime/4)
			return
		case fate == 2: // it asks for more time
			p.hide(delivery, 2*invisibleTime)
			work = invisibleTime
		case fate == 3: // it may be too late
			work = invisibleTime
		}
		pace(p.load, rng, work)
	}
	for !p.acknowledge(delivery) && pace(p.life, rng, 200*time.Millisecond) {
	}
}

func (p *popper) hide(op history.Op, invisible time.Duration) {
	op.Kind = history.Hide
	p.useHandle(&op, remoting.ChangeInvisibleTime, invisible)
	op.Due = op.Start + invisible
	p.rec.Finish(op)
}

// acknowledge reports whether a leader has answered.
func (p *popper) acknowledge(op history.Op) bool {
	op.Kind = history.Acknowledge
	answered := p.useHandle(&op, remoting.AckMessage, 0)
	p.rec.Finish(op)
	return answered
}

// useHandle is call for a request about op's delivery. It has failed if the handle is stale.
func (p *popper) useHandle(op *history.Op, code remoting.Code, invisible time.Duration) (answered bool) {
	header := remoting.AckHeader{
		Group: p.group, Topic: op.Topic, Queue: op.Queue, Offset: op.Messages[0].Offset,
		Pop: remoting.PopReplyHeader{Receipt: int32(op.Value)}, BrokerName: "broker-a", Invisible: invisible,
	}
	reply := p.handles.call(op, remoting.NewCommand(code, header.Fields()...), remoting.NoMessage)
	if reply != nil && reply.Code == remoting.NoMessage {
		op.Outcome, op.Error = history.Failed, reply.Err().Error()
	}
	return reply != nil
}
