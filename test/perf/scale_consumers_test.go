package perf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
)

// scaleWave is how many consumers act at once, as in a rolling deployment.
const scaleWave = 50

// scaleConsumer has a connection of its own. Like an official client, it asks for the members after
// each notice, one request at a time. Its share of the queues never changes.
type scaleConsumer struct {
	ctx     context.Context
	conn    *remoting.Conn
	id      string
	share   []remoting.Queue
	version int64
	noticed chan struct{}
	members atomic.Int64 // in the last list
}

func (c *scaleConsumer) call(request *remoting.Command) ([]byte, error) {
	reply, err := c.conn.Call(c.ctx, request)
	if err != nil {
		return nil, err
	}
	return reply.Body, reply.Err()
}

// heartbeat raises the subscription's version, as a client does when its share changes.
func (c *scaleConsumer) heartbeat() error {
	c.version++
	_, err := c.call(remoting.NewCommand(remoting.Heartbeat).WithBody(remoting.Marshal(remoting.HeartbeatData{
		ClientID: c.id,
		Consumers: []remoting.ConsumerData{{
			Group: wideGroup, ConsumeType: remoting.ConsumePassively, MessageModel: remoting.Clustering, ConsumeFrom: remoting.ConsumeFromFirst,
			Subscriptions: []remoting.Subscription{{Topic: wideTopic, Expression: "*", Type: remoting.ExpressionTag, Version: c.version}},
		}},
	})))
	return err
}

func (c *scaleConsumer) notice(*remoting.Conn, *remoting.Command) {
	select {
	case c.noticed <- struct{}{}:
	default:
	}
}

func (c *scaleConsumer) rebalance() {
	for {
		select {
		case <-c.conn.Done():
			return
		case <-c.noticed:
			// After a failure the count stays wrong, which awaitMembers reports.
			if list, err := c.call(remoting.NewCommand(remoting.GetConsumerList, remoting.Text("consumerGroup", wideGroup))); err == nil {
				c.members.Store(int64(bytes.Count(list, []byte("@"))))
			}
		}
	}
}

func (r *scaleRig) eachConsumer(consumers []*scaleConsumer, do func(*scaleConsumer) error) {
	for wave := range slices.Chunk(consumers, scaleWave) {
		var wg sync.WaitGroup
		errs := make([]error, len(wave))
		for i, c := range wave {
			wg.Go(func() { errs[i] = do(c) })
		}
		wg.Wait()
		require.NoError(r, errors.Join(errs...))
	}
}

// join adds consumers, and waits until every member knows of all.
func (r *scaleRig) join(count int64) {
	first := len(r.consumers)
	for range count {
		i := len(r.consumers)
		c := &scaleConsumer{ctx: r.Context(), id: fmt.Sprintf("127.0.0.1@%d#%d", 4000+i, time.Now().UnixNano()), noticed: make(chan struct{}, 1)}
		for id := range 10 {
			c.share = append(c.share, remoting.Queue{BrokerName: "broker-a", Topic: wideTopic, QueueID: int32(10*i + id)})
		}
		r.consumers = append(r.consumers, c)
	}
	r.eachConsumer(r.consumers[first:], func(c *scaleConsumer) (err error) {
		if c.conn, err = remoting.Dial(c.ctx, r.leader.BrokerAddr, c.notice); err != nil {
			return err
		}
		r.Cleanup(c.conn.Close)
		go c.rebalance()
		return c.heartbeat()
	})
	r.awaitMembers()
}

func (r *scaleRig) resubscribe() { r.eachConsumer(r.consumers, (*scaleConsumer).heartbeat) }

// leave takes the consumers away one after another, and waits until the last knows that it is alone.
func (r *scaleRig) leave() {
	for _, c := range r.consumers[1:] {
		_, err := c.call(remoting.NewCommand(remoting.UnregisterClient, remoting.Text("clientID", c.id), remoting.Text("consumerGroup", wideGroup)))
		require.NoError(r, err)
		c.conn.Close()
	}
	r.consumers = r.consumers[:1]
	r.awaitMembers()
	r.consumers[0].conn.Close()
}

func (r *scaleRig) awaitMembers() {
	require.Eventually(r, func() bool {
		return !slices.ContainsFunc(r.consumers, func(c *scaleConsumer) bool { return c.members.Load() != int64(len(r.consumers)) })
	}, time.Minute, time.Millisecond, "every consumer must come to know all members")
}
