package namesrv_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/namesrv"
)

type peer struct{ closed atomic.Bool }

func (p *peer) Close() { p.closed.Store(true) }

type rig struct {
	*brokertest.Broker
	names  *namesrv.Server
	peer   *peer
	conn   *namesrv.Conn
	editor namesrv.Editor
}

func start(t *testing.T, expiry time.Duration) *rig {
	t.Parallel()
	r := &rig{Broker: brokertest.Start(t), peer: &peer{}}
	r.names = namesrv.New(r.Group, namesrv.Options{
		ClusterName: "ours", BrokerName: "own", BrokerAddr: "127.0.0.1:1", ScanInterval: 5 * time.Millisecond, BrokerExpiry: expiry, Logger: hclog.NewNullLogger(),
	})
	var running sync.WaitGroup
	running.Go(r.names.Run)
	t.Cleanup(func() {
		r.Group.Halt()
		running.Wait()
	})
	r.conn = r.names.Connect(r.Lead, r.peer)
	var err error
	r.editor, err = r.conn.Edit(r.Admin)
	require.NoError(t, err)
	return r
}

func registration(addr string, id int64, topics ...string) fsm.RegisterBroker {
	change := fsm.RegisterBroker{Cluster: "theirs", Name: "other", Addr: addr, Broker: fsm.Broker{ID: id, HAAddr: "ha"}, Topics: map[string]fsm.TopicSettings{}}
	for _, name := range topics {
		change.Topics[name] = fsm.TopicSettings{Name: name, ReadQueues: 2, WriteQueues: 2, Perm: message.PermReadWrite}
	}
	return change
}

func (r *rig) register(t *testing.T, change fsm.RegisterBroker) namesrv.Master {
	master, err := r.editor.Register(change)
	require.NoError(t, err)
	return master
}

func TestRoutesFollowRegistrations(t *testing.T) {
	r := start(t, time.Hour)
	r.register(t, registration("127.0.0.1:2", 0, "b", "a"))
	require.Equal(t, namesrv.Master{Addr: "127.0.0.1:2", HAAddr: "ha"}, r.register(t, registration("127.0.0.1:3", 1, "of-a-slave")))
	topics, err := r.names.Topics(r.Admin, "theirs")
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b"}, topics)

	before := r.Replica.Routes().Brokers["other"]
	r.register(t, registration("127.0.0.1:2", 0, "a"))
	require.Same(t, before, r.Replica.Routes().Brokers["other"], "a registration without news is not logged")

	count, err := r.editor.SetWritable("other", false)
	require.NoError(t, err)
	require.Equal(t, 2, count)
	shares, err := r.names.Route(r.Admin, "a")
	require.NoError(t, err)
	require.Equal(t, map[int64]string{0: "127.0.0.1:2", 1: "127.0.0.1:3"}, shares[0].Group.Addrs)
	require.EqualValues(t, message.PermRead, shares[0].Topic.Settings.Perm)

	require.NoError(t, r.conn.Closed())
	_, err = r.names.Route(r.Admin, "a")
	brokertest.Refused(t, message.NoTopic, err)
}

func TestSnapshotOfTheRoutesStandsStill(t *testing.T) {
	r := start(t, time.Hour)
	r.register(t, registration("127.0.0.1:2", 0, "a"))
	require.NoError(t, r.editor.SetSetting("n", "k", "before"))
	snapshot := r.Replica.Routes()

	r.register(t, registration("127.0.0.1:3", 0, "b", "c"))
	require.NoError(t, r.editor.DeleteTopic("a", ""))
	require.NoError(t, r.editor.SetSetting("n", "k", "after"))
	require.Equal(t, 2, r.Replica.Routes().Group("other").Topics.Len())
	require.NoError(t, r.conn.Closed())

	_, hasA := snapshot.Group("other").Topics.Get("a")
	require.True(t, hasA)
	require.Equal(t, 1, snapshot.Group("other").Topics.Len())
	require.Contains(t, snapshot.Group("other").Members, "127.0.0.1:2")
	require.Equal(t, "before", snapshot.KV["n"]["k"])
}

func TestSilentBrokerIsRemovedAndDisconnected(t *testing.T) {
	r := start(t, 20*time.Millisecond)
	r.register(t, registration("127.0.0.1:2", 0, "a"))
	r.Eventually(r.peer.closed.Load, "the connection is closed")
	require.Len(t, r.names.Groups(r.Admin), 1)
}

func TestRefusals(t *testing.T) {
	r := start(t, time.Hour)
	user := r.Account("user", nil, nil)
	_, err := r.conn.Edit(user)
	brokertest.Refused(t, message.Forbidden, err)
	_, err = r.names.Topics(user, "")
	brokertest.Refused(t, message.Forbidden, err)

	impostor := registration("127.0.0.1:2", 0)
	impostor.Name = "own"
	_, err = r.editor.Register(impostor)
	require.ErrorContains(t, err, "belongs to the group that runs this name server")
}
