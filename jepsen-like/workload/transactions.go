package workload

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const transactionsTopic = "transactions"

var (
	halfProperties = message.Properties("").With(message.PropertyTransaction, "true").With(message.PropertyProducerGroup, producerGroup)
	// immuneHalfProperties put the first check-back beyond any jump of the clocks.
	immuneHalfProperties = halfProperties.With(message.PropertyCheckImmunity, strconv.Itoa(int(farFuture.Seconds())))
)

// transactions sends half messages. It decides most at once, some twice or both ways, and leaves the rest,
// with those whose decision was lost, to the server's check-back.
var transactions = Workload{
	Name:   "transactions",
	Topics: map[string]int32{transactionsTopic: 1},
	Proof:  []history.Kind{history.Prepare, history.Commit, history.Rollback},
	Start: func(e *Env) {
		e.watch(transactionsTopic, nil)
		e.onEachNode("transactions", 120*time.Millisecond, (*client).transact)
		e.Go(e.newClient("checker", nil).answerChecks)
	},
}

// decision is what the local transaction behind a message came to.
func decision(id string) (right, wrong history.Kind) {
	if hash(id)%3 == 0 {
		return history.Rollback, history.Commit
	}
	return history.Commit, history.Rollback
}

func (c *client) transact(rng *rand.Rand) {
	op := c.send(history.Op{Kind: history.Prepare, Topic: transactionsTopic, Messages: c.newMessage()}, message.SysPrepared, halfProperties)
	if op.Outcome != history.OK || rng.IntN(5) == 0 {
		return
	}
	half := op.Messages[0]
	right, wrong := decision(half.ID)
	if c.decide(right, transactionsTopic, half, false) == history.OK && rng.IntN(4) > 0 {
		c.decide([]history.Kind{right, wrong}[rng.IntN(2)], transactionsTopic, half, false)
	}
}

func (c *client) decide(kind history.Kind, topic string, half history.Message, checked bool) history.Outcome {
	flag := message.SysCommit
	if kind == history.Rollback {
		flag = message.SysRollback
	}
	op := history.Op{Kind: kind, Topic: topic, Messages: []history.Message{{ID: half.ID}}}
	c.call(&op, remoting.NewCommand(remoting.EndTransaction, remoting.EndTransactionHeader{
		Group: producerGroup, Position: half.Position, Decision: int32(flag), ID: half.ID, Offset: half.Offset, FromCheck: checked,
	}.Fields()...))
	if op.Outcome == history.Failed {
		op.Outcome = history.Unknown // a node may pass a decision on twice, and report only the second try
	}
	c.rec.Finish(op)
	return op.Outcome
}

// queueCheck takes a check-back, which may come to any client that has sent a half message.
func (e *Env) queueCheck(request *remoting.Command) {
	var record message.Record
	if _, err := record.Decode(request.Body); request.Code != remoting.CheckTransaction || err != nil {
		return
	}
	check, _ := remoting.DecodeCheckTransaction(request) // a wrong position decides nothing
	select {
	case e.checks <- history.Message{ID: identify(record.Body), Offset: check.Offset, Position: check.Position}:
	default: // the server asks again
	}
}

// answerChecks keeps a producer of the group online.
func (c *client) answerChecks() {
	heartbeat := remoting.NewCommand(remoting.Heartbeat).WithBody(remoting.Marshal(remoting.HeartbeatData{
		ClientID: c.name, Producers: []remoting.ProducerData{{Group: producerGroup}},
	}))
	for rng := c.rand(c.name); pace(c.life, rng, 200*time.Millisecond); {
		if c.call(&history.Op{}, heartbeat) == nil {
			continue
		}
		// One by one, and with their repeats, they would pile up on a busy machine.
		asked := map[string]history.Message{}
		for len(c.checks) > 0 {
			half := <-c.checks
			asked[half.ID] = half
		}
		var answering sync.WaitGroup
		for _, half := range asked {
			right, _ := decision(half.ID)
			answering.Go(func() { c.decide(right, transactionsTopic, half, true) })
		}
		answering.Wait()
	}
}
