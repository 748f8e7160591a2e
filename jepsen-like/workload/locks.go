package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/remoting"
)

const (
	locksTopic = "locks"
	lockQueues = 2
	// ShortLock is a lock lifetime that lets holders abandon their locks without ending the contest.
	ShortLock = 2 * time.Second
)

// locks contends for queue locks. Each attempt has a client ID of its own, so that a late unlock cannot
// free a later grant.
var locks = Workload{
	Name:   "locks",
	Topics: map[string]int32{locksTopic: lockQueues},
	Proof:  []history.Kind{history.Lock, history.Unlock},
	Start: func(e *Env) {
		for i := range 2 * lockQueues {
			l := &locker{client: e.newClient(fmt.Sprintf("locker-%d", i), nil), queue: int32(i % lockQueues)}
			e.Go(l.run)
		}
	},
}

type locker struct {
	*client
	queue int32
	// doubtful lists the IDs with a lock request that may yet be granted.
	doubtful []string
}

func (l *locker) run() {
	rng := l.rand(l.name)
	for serial := 0; pace(l.load, rng, 200*time.Millisecond); serial++ {
		holder := fmt.Sprintf("%s@%d", l.name, serial)
		if l.lock(holder) {
			l.hold(holder, rng)
		} else if len(l.doubtful) > 0 {
			l.unlock(l.doubtful[rng.IntN(len(l.doubtful))])
		}
	}
}

func (l *locker) hold(holder string, rng *rand.Rand) {
	for range 1 + rng.IntN(4) {
		if pace(l.load, rng, 200*time.Millisecond) {
			l.lock(holder)
		}
	}
	abandon := l.rec.LockTrust == ShortLock && rng.IntN(4) == 0
	for !abandon && l.unlock(holder) != history.OK && pace(l.life, rng, 50*time.Millisecond) {
	}
}

func (l *locker) request(kind history.Kind, code remoting.Code, holder string) (history.Op, *remoting.Command) {
	body := remoting.Marshal(struct {
		Group    string           `json:"consumerGroup"`
		ClientID string           `json:"clientId"`
		Queues   []remoting.Queue `json:"mqSet"`
	}{"lockers", holder, []remoting.Queue{{BrokerName: "broker-a", Topic: locksTopic, QueueID: l.queue}}})
	return history.Op{Kind: kind, Key: fmt.Sprintf("queue %d", l.queue), Holder: holder}, remoting.NewCommand(code).WithBody(body)
}

func (l *locker) lock(holder string) bool {
	op, request := l.request(history.Lock, remoting.LockQueues, holder)
	if reply := l.call(&op, request); reply != nil {
		var granted struct {
			Queues []remoting.Queue `json:"lockOKMQSet"`
		}
		malformed(&op, remoting.Unmarshal(reply.Body, &granted))
		op.Value = int64(len(granted.Queues))
	}
	if l.rec.Finish(op); op.Outcome == history.Unknown && !slices.Contains(l.doubtful, holder) {
		l.doubtful = append(l.doubtful, holder)
	}
	return op.Value > 0
}

func (l *locker) unlock(holder string) history.Outcome {
	return l.do(l.request(history.Unlock, remoting.UnlockQueues, holder))
}
