package consuming_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// queue is the only queue of topic t, for group g.
var queue = fsm.GroupQueue{Group: "g", Topic: "t"}

type fixture struct {
	*brokertest.Broker
	t *testing.T
}

func start(t *testing.T) fixture {
	t.Parallel()
	f := fixture{brokertest.Start(t), t}
	f.CreateTopic(queue.Topic, 1)
	return f
}

// store appends messages, each with its body as its tag and its key.
func (f fixture) store(bodies ...string) {
	for _, body := range bodies {
		properties := message.Properties("").With(message.PropertyTags, body).With(message.PropertyKeys, body)
		_, err := f.Lead.Do(fsm.Commands{}.Append(&message.Record{Topic: queue.Topic, Body: []byte(body), Properties: properties}))
		require.NoError(f.t, err)
	}
}

func (f fixture) member() *brokertest.Consumer {
	c := f.ConnectConsumer(f.Admin)
	c.Join(queue.Group, "member", queue.Topic)
	return c
}

// outcome is a pull's, with the bodies in place of the records.
type outcome struct {
	status consuming.PullStatus
	next   int64
	bodies []string
	err    error
}

type receiver chan outcome

func (r receiver) Failed(err error)    { r <- outcome{err: err} }
func (r receiver) CommitRefused(error) {}

func (r receiver) Pulled(result consuming.PullResult) {
	o := outcome{status: result.Status, next: result.Next}
	for rest := result.Records; len(rest) > 0 && o.err == nil; {
		var record message.Record
		rest, o.err = record.Decode(rest)
		o.bodies = append(o.bodies, string(record.Body))
	}
	r <- o
}

func pullWith(c *brokertest.Consumer, request consuming.PullRequest) receiver {
	r := make(receiver, 1)
	request.GroupQueue, request.MaxCount = queue, 32
	if err := c.Reader.Pull(c.Who, &consuming.Pull{PullRequest: request}, r); err != nil {
		r.Failed(err)
	}
	return r
}

func pull(c *brokertest.Consumer, offset int64) outcome {
	return <-pullWith(c, consuming.PullRequest{Offset: offset})
}

func hold(c *brokertest.Consumer, offset int64) receiver {
	return pullWith(c, consuming.PullRequest{Offset: offset, Hold: time.Minute})
}

func found(next int64, bodies ...string) outcome {
	return outcome{status: consuming.Found, next: next, bodies: bodies}
}

func movedTo(next int64) outcome { return outcome{status: consuming.OffsetMoved, next: next} }

func commit(c *brokertest.Consumer, offset int64) error {
	done := make(chan error, 1)
	if err := c.Reader.Commit(c.Who, consuming.Commit{GroupQueue: queue, Offset: offset}, func(err error) { done <- err }); err != nil {
		return err
	}
	return <-done
}
