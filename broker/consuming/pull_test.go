package consuming_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestAPullGetsWhatItsSubscriptionWants(t *testing.T) {
	f := start(t)
	f.store("a", "b", "c")
	c := f.ConnectConsumer(f.Admin)
	brokertest.Refused(t, message.NoSubscription, pull(c, 0).err)
	require.NoError(t, c.Heartbeat(queue.Group, "member", fsm.Subscription{Topic: queue.Topic, Expression: "a || c", Version: 1}))
	require.Equal(t, found(3, "a", "c"), pull(c, 0))
	require.Equal(t, found(3, "b"), <-pullWith(c, consuming.PullRequest{OwnSubscription: true, Subscription: fsm.Subscription{Expression: "b"}}))

	newer := fsm.Subscription{Type: fsm.ExpressionTag, Version: 2}
	require.Equal(t, found(3, "a", "b", "c"), <-pullWith(c, consuming.PullRequest{Subscription: newer}), "the client checks tags itself")
	newer.Type = fsm.ExpressionSQL92
	brokertest.Refused(t, message.StaleSubscription, (<-pullWith(c, consuming.PullRequest{Subscription: newer})).err)
	require.Equal(t, movedTo(3), pull(c, 9))
}

func TestAHeldPullEndsWithAMessageOrItsTime(t *testing.T) {
	f := start(t)
	c := f.member()
	require.Equal(t, outcome{status: consuming.NothingNew}, <-pullWith(c, consuming.PullRequest{Hold: time.Millisecond}))
	held := hold(c, 0)
	f.store("a")
	require.Equal(t, found(1, "a"), <-held)
}

func TestAHeldPullLosesItsRightWithItsAccount(t *testing.T) {
	f := start(t)
	c := f.ConnectConsumer(f.Account("reader", acl.Rights{queue.Topic: acl.Sub}, acl.Rights{queue.Group: acl.Sub}))
	c.Join(queue.Group, "member", queue.Topic)
	held := hold(c, 0)
	f.Account("reader", nil, acl.Rights{queue.Group: acl.Sub})
	f.store("secret")
	brokertest.Refused(t, message.Forbidden, (<-held).err)
}

func TestAStrangerGetsNothingAndClaimsNothing(t *testing.T) {
	f := start(t)
	f.store("secret")
	c := f.ConnectConsumer(f.Account("stranger", nil, nil))
	_, byKey := f.Consuming.ByKey(c.Who, consuming.KeyQuery{Topic: queue.Topic, Key: "secret"})
	_, byPosition := f.Consuming.ByPosition(c.Who, f.Messages(queue.Topic, 0)[0].Position)
	_, end := c.Reader.MaxOffset(c.Who, queue.Topic, 0)
	_, offset := c.Reader.GroupOffset(c.Who, queue, true)
	pulled := <-pullWith(c, consuming.PullRequest{OwnSubscription: true, Namespace: "mine"})
	for _, err := range []error{byKey, byPosition, end, offset, pulled.err, commit(c, 1), c.Reader.Reset(c.Who, queue.Group, queue.Topic, nil)} {
		brokertest.Refused(t, message.Forbidden, err)
	}
	require.NoError(t, f.Namespaces.Check(f.Admin, "another", queue.Group, queue.Topic))
}

func TestTheCPPClientGetsNoIPv6Address(t *testing.T) {
	f := start(t)
	_, err := f.Lead.Do(fsm.Commands{}.Append(&message.Record{Topic: queue.Topic, Body: []byte("a"), BornHost: netip.MustParseAddrPort("[::1]:7")}))
	require.NoError(t, err)
	page, err := f.Replica.Read(nil, fsm.Query{Topic: queue.Topic, MaxCount: 1, ForCPP: true})
	require.NoError(t, err)
	var record message.Record
	_, err = record.Decode(page.Records)
	require.NoError(t, err)
	require.Equal(t, "0.0.0.0:7 a", record.BornHost.String()+" "+string(record.Body))
}
