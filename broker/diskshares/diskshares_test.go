package diskshares_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

var body = strings.Repeat("x", 128<<10)

// smallDisk returns a broker with a topic for each name, and the space that sends have at first.
func smallDisk(t *testing.T, topics ...string) (*brokertest.Broker, int64) {
	t.Parallel()
	b := brokertest.Start(t)
	b.LimitDisk(90 << 20) // so that the shares are well above the padding of a segment
	for _, topic := range topics {
		b.CreateTopic(topic, 1)
	}
	return b, b.Lead.Space().Total
}

// fill writes until a share is used up, and returns that refusal. Others are only the ledger's pace.
func fill(t *testing.T, b *brokertest.Broker, write func(i int) error) (refusal error) {
	for i := 0; ; i++ {
		if refusal = write(i); refusal != nil {
			brokertest.Refused(t, message.Unavailable, refusal)
			require.Positive(t, b.Lead.Space().Free, "nothing is left for the others")
			if strings.Contains(refusal.Error(), "kept for others") {
				return refusal
			}
		}
	}
}

func sendTo(p *brokertest.Producer, topics ...string) func(int) error {
	return func(i int) error {
		_, err := p.Send(brokertest.Message(topics[i%len(topics)], body))
		return err
	}
}

func TestOneTopicGetsNearlyAllAndLeavesSome(t *testing.T) {
	b, total := smallDisk(t, "first", "quiet")
	p := b.Producer(b.Account("shop", acl.Rights{"*": acl.Pub}, nil))
	require.ErrorContains(t, fill(t, b, sendTo(p, "first")), "kept for others")
	require.Greater(t, int64(len(b.Messages("first", 0))*len(body)), total*85/100)
	p.Store(brokertest.Message("quiet", "of the same account"))
}

func TestAccountCannotSpreadItsFloodOverTopics(t *testing.T) {
	var topics []string
	for i := range 40 {
		topics = append(topics, fmt.Sprint("t", i))
	}
	b, _ := smallDisk(t, topics...)
	flood := sendTo(b.Producer(b.Account("noisy", acl.Rights{"*": acl.Pub}, nil)), topics...)
	require.ErrorContains(t, fill(t, b, flood), `account "noisy"`)
	b.Producer(b.Account("quiet", acl.Rights{"*": acl.Pub}, nil)).Store(brokertest.Message("t0", body))
}

func TestSendBacksCannotFillTheDisk(t *testing.T) {
	b, _ := smallDisk(t, "t")
	p := b.Producer(b.Admin)
	back := producing.SendBack{Group: "g", Position: p.Store(brokertest.Message("t", body)), Level: -1, RetryLimit: -1}
	refusal := fill(t, b, func(int) error {
		return brokertest.Await(func(done func(error)) error { return b.Producing.SendBack(b.Admin, back, done) })
	})
	require.ErrorContains(t, refusal, `retries of group "g"`)
	p.Store(brokertest.Message("t", body))
}

func TestHeartbeatsCannotFillTheDisk(t *testing.T) {
	b, _ := smallDisk(t, "t")
	b.Producer(b.Admin).Store(brokertest.Message("t", "retention keeps the segments from here on"))
	c := b.ConnectConsumer(b.Admin)
	refusal := fill(t, b, func(i int) error {
		return c.Heartbeat("g", "client", fsm.Subscription{Topic: "t", Expression: fmt.Sprint(body[:60<<10], i)})
	})
	require.ErrorContains(t, refusal, `heartbeats of group "g"`)
	b.Producer(b.Admin).Store(brokertest.Message("t", body))
}

// nearlyFull returns a broker on which only the last twentieth of the space is left.
func nearlyFull(t *testing.T, topic string) *brokertest.Broker {
	b, _ := smallDisk(t, topic)
	require.ErrorContains(t, fill(t, b, sendTo(b.Producer(b.Admin), topic)), "kept for others")
	return b
}

func TestCommitsCannotFillTheDiskAndConsumersStillDrain(t *testing.T) {
	topic, group := strings.Repeat("t", 127), strings.Repeat("g", 120)
	b := nearlyFull(t, topic)
	c := b.ConnectConsumer(b.Admin)
	commit := func(offset int64, done func(error)) error {
		return c.Reader.Commit(b.Admin, consuming.Commit{GroupQueue: fsm.GroupQueue{Group: group, Topic: topic}, Offset: offset}, done)
	}
	require.NoError(t, brokertest.Await(func(done func(error)) error { return commit(1, done) }))
	require.ErrorContains(t, fill(t, b, func(i int) error {
		return brokertest.Await(func(done func(error)) error { return commit(int64(i%2), done) })
	}), "offset commits of group")
	require.NoError(t, brokertest.Await(func(done func(error)) error { return commit(b.Replica.Extent(topic, 0).Max, done) }))
}

func TestLocksCannotFillTheDiskAndAreStillRenewed(t *testing.T) {
	b := nearlyFull(t, "t")
	b.CreateTopic("wide", 1000)
	locks := groups.LockRequest{Group: "g", ClientID: "client"}
	for id := range int32(1000) {
		locks.Queues = append(locks.Queues, fsm.QueueName{BrokerName: b.Options().BrokerName, Topic: "wide", QueueID: id})
	}
	lock := func(int) error {
		_, err := b.Groups.Lock(b.Admin, locks)
		return err
	}
	require.ErrorContains(t, fill(t, b, lock), "queue locks of group")
	b.Eventually(func() bool { return lock(0) == nil }, "a timely renewal")
}
