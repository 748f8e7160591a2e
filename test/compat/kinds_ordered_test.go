package compat

import (
	"context"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/test/driver"
)

// askBroker makes a request without a library.
func (s scene) askBroker(request *remoting.Command) *remoting.Command {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	conn, err := remoting.Dial(ctx, s.cluster.BrokerAddr(), nil)
	require.NoError(s, err)
	defer conn.Close()
	reply, err := conn.Call(ctx, request)
	require.NoError(s, err)
	return reply
}

// asRival sends a lock or unlock request as another client of the group, and returns the reply's body.
func (s scene) asRival(code remoting.Code, q driver.Queue) []byte {
	s.Helper()
	reply := s.askBroker(remoting.NewCommand(code).WithBody(remoting.Marshal(remoting.LockRequest{
		Group: s.group, ClientID: "rival",
		Queues: []remoting.Queue{{Topic: q.Topic, BrokerName: q.Broker, QueueID: int32(q.ID)}},
	})))
	require.NoError(s, reply.Err())
	return reply.Body
}

func (s scene) rivalLocks(q driver.Queue) bool {
	s.Helper()
	var granted remoting.LockResult
	require.NoError(s, remoting.Unmarshal(s.asRival(remoting.LockQueues, q), &granted))
	return len(granted.Queues) > 0
}

// sendInOrder sends n messages to a queue, one of which fails once, and returns the bodies
// that an orderly consumer must see.
func (s scene) sendInOrder(p *driver.Producer, q driver.Queue, prefix string, n int) (want []string) {
	s.Helper()
	for i, m := range s.numbered(prefix, n) {
		if i == n/2 {
			m = s.marked(string(m.Body), driver.Failures, "1")
			want = append(want, string(m.Body))
		}
		p.SendTo(s, q, m)
		want = append(want, string(m.Body))
	}
	return want
}

func (s scene) awaitInOrder(c *driver.Consumer, want []string) {
	s.Helper()
	s.awaitBodies(c, want...)
	require.Equal(s, want, bodies(deliveries(c)))
}

func orderlyConsumerRespectsLocks(s scene) {
	queues := s.createTopic(2)
	free, taken := queues[0], queues[1]
	require.True(s, s.rivalLocks(taken))
	p := s.producer()
	later := s.sendInOrder(p, taken, "taken", 10)
	first := s.sendInOrder(p, free, "free", 10)

	a := s.app(driver.AppConfig{Orderly: true})
	// The rival renews its lock, which a slow start of the consumer could outlast.
	eventually(s, pollPatience, func() error {
		require.True(s, s.rivalLocks(taken))
		return unless(len(a.Arrivals()) >= len(first), "%s has %q of %q", s.group, bodies(deliveries(a.Consumer)), first)
	})
	s.awaitInOrder(a.Consumer, first)
	if s.lib.Flavor != driver.Spring && s.lib.Flavor != driver.Cpp { // they report no assignments
		require.Equal(s, queues, a.Queues(), "only the lock keeps the consumer from the second queue")
	}
	require.False(s, s.rivalLocks(free))

	s.asRival(remoting.UnlockQueues, taken)
	s.awaitInOrder(a.Consumer, slices.Concat(first, later))
	require.False(s, s.rivalLocks(taken))
}
