package workload

import (
	"fmt"
	"sync"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

const (
	floodInFlight = 256
	// floodLimit ends a flood that is never refused, which makes the run inconclusive.
	floodLimit = 5 * time.Minute
)

// The floods are one tenant that leaves as much pending as it may, before the others start.
var (
	// A timer takes so little memory that its limit is hundreds of thousands.
	TimerFlood       = saturating(flood("timer-flood", 0, delayedBy(farFuture)))
	TransactionFlood = flood("transaction-flood", message.SysPrepared, immuneHalfProperties)
)

func saturating(w Workload) Workload {
	w.Saturates = true
	return w
}

func flood(topic string, sysFlag int32, properties message.Properties) Workload {
	return Workload{
		Name: topic,
		// None of the flood is due, so the final read must find nothing.
		Topics: map[string]int32{topic: 1},
		Proof:  []history.Kind{history.Flood},
		// The limits follow the memory, and with less the collector would thrash. Each segment ends in a checkpoint, which lists all that is pending.
		Env:   []string{"GOMEMLIMIT=96MiB"},
		Flags: []string{"--segment-size", "2MiB"},
		Prepare: func(e *Env) error {
			e.newFlooder(topic, sysFlag, properties).fill()
			return nil
		},
		Start: func(e *Env) { e.Go(e.newFlooder(topic, sysFlag, properties).trickle) },
	}
}

type flooder struct {
	*client
	topic      string
	sysFlag    int32
	properties message.Properties
}

func (e *Env) newFlooder(topic string, sysFlag int32, properties message.Properties) flooder {
	return flooder{e.newClient(topic, e.cluster.Leader()), topic, sysFlag, properties}
}

// sendOne is not recorded, as there are too many.
func (f flooder) sendOne(id string) history.Op {
	op := history.Op{Topic: f.topic, Messages: []history.Message{{ID: tinyPrefix + id}}}
	if reply := f.call(&op, sendRequest(&op, f.sysFlag, f.properties)); reply != nil {
		malformed(&op, place(op.Messages, reply))
	}
	return op
}

// fill sends until the topic is at its limit.
func (f flooder) fill() {
	whole := history.Op{Kind: history.Flood, Client: f.name, Start: f.rec.Now(), Outcome: history.Unknown, Topic: f.topic, Messages: []history.Message{{}}}
	var mu sync.Mutex
	var senders sync.WaitGroup
	for sender := range floodInFlight {
		senders.Go(func() {
			for serial, full := 0, false; !full && f.life.Err() == nil && f.rec.Now() < whole.Start+floodLimit; serial++ {
				op := f.sendOne(fmt.Sprintf("%d.%d", sender, serial))
				full = op.RefusedFor(history.PendingLimit)
				mu.Lock()
				if full {
					whole.Outcome, whole.Error = history.OK, op.Error
				} else if op.Outcome == history.OK {
					whole.Value, whole.Messages = whole.Value+1, op.Messages
				}
				mu.Unlock()
			}
		})
	}
	senders.Wait()
	f.rec.Finish(whole)
}

// trickle takes any room that comes free, or that a new leader thinks there is.
func (f flooder) trickle() {
	for rng, serial := f.rand(f.name), 0; pace(f.load, rng, 10*time.Millisecond); serial++ {
		f.sendOne(fmt.Sprint(serial))
	}
}
