package producing_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/message"
)

func TestASendCreatesItsTopicAndIsStoredOnce(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	p := b.Producer(b.Admin)
	_, err := p.Send(brokertest.Message("orders", "no template"))
	brokertest.Refused(t, message.NoTopic, err)

	numbered := func(body string, sequence int64) *producing.Send {
		send := brokertest.Message("orders", body)
		send.Template, send.TemplateQueues, send.Producer, send.Sequence = message.TemplateTopic, 3, "p", sequence
		return send
	}
	require.Equal(t, p.Store(numbered("first", 2)), p.Store(numbered("repeat", 2)))
	_, err = p.Send(numbered("late", 1))
	brokertest.Refused(t, message.Illegal, err)
	require.Equal(t, []string{"first"}, b.Bodies("orders", 0))
	require.EqualValues(t, 3, b.Replica.QueuesInUse("orders"))
	require.Equal(t, producing.Region, b.Messages("orders", 0)[0].Properties.Get(message.PropertyRegion))
}

func TestARefusedSendStoresNothing(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t, func(o *broker.Options) { o.MaxMessageSize = 1024 })
	b.CreateTopic("orders", 1)
	b.CreateTopic("other", 1)
	p := b.Producer(b.Account("shop", acl.Rights{"orders": acl.Pub}, nil))
	for name, tc := range map[string]struct {
		kind   message.Kind
		change func(*message.Record)
	}{
		"no right":     {message.Forbidden, func(r *message.Record) { r.Topic = "other" }},
		"no queue":     {message.Invalid, func(r *message.Record) { r.QueueID = 1 }},
		"empty":        {message.Illegal, func(r *message.Record) { r.Body = nil }},
		"too large":    {message.Illegal, func(r *message.Record) { r.Body = make([]byte, 1025) }},
		"unexpandable": {message.Illegal, func(r *message.Record) { r.SysFlag = message.SysCompressed }},
		"rolled back":  {message.Illegal, func(r *message.Record) { r.SysFlag = message.SysRollback }},
		"bad delay":    {message.Illegal, func(r *message.Record) { r.Properties = r.Properties.With(message.PropertyTimerDelayMs, "soon") }},
	} {
		t.Run(name, func(t *testing.T) {
			send := brokertest.Message("orders", "m")
			tc.change(&send.Record)
			_, err := p.Send(send)
			brokertest.Refused(t, tc.kind, err)
		})
	}
	p.Store(brokertest.Message("orders", "good"))
	require.Equal(t, []string{"good"}, b.Bodies("orders", 0))
	require.Empty(t, b.Bodies("other", 0))
}

func TestABatchIsStoredWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.CreateTopic("orders", 1)
	batch := func(bodies ...string) *producing.Send {
		send := brokertest.Message("orders", "")
		send.Batch = true
		for _, body := range bodies {
			item := message.BatchItem{Body: []byte(body)}
			send.Record.Body = item.Append(send.Record.Body)
		}
		return send
	}
	p := b.Producer(b.Admin)
	_, err := p.Send(batch("a", ""))
	require.ErrorContains(t, err, "message 2 of the batch: the body is empty")
	receipt, err := p.Send(batch("b", "c"))
	require.NoError(t, err)
	require.Len(t, receipt.Results, 2)
	require.Equal(t, []string{"b", "c"}, b.Bodies("orders", 0))
}

func TestAReplyReachesItsRequester(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	b.CreateTopic("questions", 1)
	p := b.Producer(b.Admin)
	p.Store(brokertest.Message("questions", "?", message.PropertyReplyToClient, "asker"))
	reply := func(to string) error {
		_, err := b.Producing.Reply(b.Admin, brokertest.Message("DefaultCluster"+message.ReplySuffix, "!", message.PropertyReplyToClient, to), false)
		return err
	}
	require.ErrorContains(t, reply("stranger"), "not connected")
	require.NoError(t, reply(b.Messages("questions", 0)[0].Properties.Get(message.PropertyReplyToClient)))
	require.Equal(t, "!", <-p.Replies)
}
