package sdk

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

func startDriver(t *testing.T, flavor driver.Flavor) *driver.Driver {
	t.Helper()
	d, err := driver.Start(flavor, t.TempDir())
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

func TestOfficialClients(t *testing.T) {
	t.Parallel()
	nameServers := procstest.Start(t, procs.Options{Flags: []string{"--leader-idle", "6s"}}).NameServers()
	for _, flavor := range driver.Defaults {
		t.Run(flavor.Name, func(t *testing.T) {
			d := startDriver(t, flavor)
			t.Run("group", func(t *testing.T) { shareGroup(t, d, nameServers) })
			t.Run("messages", func(t *testing.T) { exchangeMessages(t, d, nameServers) })
		})
	}
	t.Run("round robin", func(t *testing.T) { shareInTurn(t, nameServers) })
}

// shareGroup puts two SDK consumers and an official one in a group.
func shareGroup(t *testing.T, d *driver.Driver, nameServers []string) {
	const queues, tags = 8, "已付 || b"
	c := connect(t, nameServers)
	topic := newTopic(t, c, queues)
	// A JVM's first request loads so many classes that it can time out, and a consumer asks again only after 30 s.
	admin := d.Admin(t, nameServers)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, err := admin.Queues(topic)
		assert.NoError(collect, err)
	}, patience, 10*tick)
	official := d.Consumer(t, driver.Push, driver.Config{NameServers: nameServers, Group: topic, Topic: topic, Tags: tags, FromFirst: true})
	ours := []*inbox{consume(t, c, topic, topic, nil, client.WithTags(tags)), consume(t, c, topic, topic, nil, client.WithTags(tags))}

	owners := map[int]int{} // queue to member; the official one is 2
	require.Eventually(t, func() bool {
		clear(owners)
		shares := make([][]int, 3)
		for i, in := range ours {
			shares[i] = queueIDs(in.Queues())
		}
		for _, q := range official.Queues() {
			shares[2] = append(shares[2], q.ID)
		}
		for member, share := range shares {
			for _, id := range share {
				owners[id] = member
			}
		}
		slices.SortFunc(shares, slices.Compare)
		return assert.ObjectsAreEqual([][]int{{0, 1, 2}, {3, 4, 5}, {6, 7}}, shares)
	}, patience, tick)

	p, want := newProducer(t, c), make([][]string, 3)
	for i := range 3 * queues {
		tag := []string{"已付", "other", "b"}[i/queues]
		body := fmt.Sprint(tag, i)
		r, err := p.Send(t.Context(), client.Message{Topic: topic, Tag: tag, Body: []byte(body)})
		require.NoError(t, err)
		if owner := owners[int(r.Queue.QueueID)]; tag != "other" {
			want[owner] = append(want[owner], body)
		}
	}
	for i, in := range ours {
		assert.ElementsMatch(t, want[i], bodies(in.await(t, len(want[i]))))
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var got []string
		for _, arrival := range official.Arrivals() {
			got = append(got, string(arrival.Body))
		}
		assert.Subset(c, got, want[2])
	}, patience, tick)

	// The official consumer takes over at the offsets that ours leave. They must be stored
	// first: without locks, it does not wait for a member that is still there to commit.
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		progress, err := c.GroupProgress(t.Context(), topic, topic)
		require.NoError(collect, err)
		require.Len(collect, progress, queues)
		for _, q := range progress {
			assert.True(collect, owners[int(q.QueueID)] == 2 || q.Lag == 0, "%+v", q)
		}
	}, patience, tick)
	before := len(official.Arrivals())
	require.NoError(t, ours[0].Close())
	require.NoError(t, ours[1].Close())
	require.Eventually(t, func() bool { return len(official.Queues()) == queues }, patience, tick)
	for range queues {
		_, err := p.Send(t.Context(), client.Message{Topic: topic, Tag: "b", Body: []byte("last")})
		require.NoError(t, err)
	}
	require.Eventually(t, func() bool {
		last := slices.DeleteFunc(slices.Clone(official.Arrivals()), func(a driver.Arrival) bool { return string(a.Body) != "last" })
		return len(last) >= queues
	}, patience, tick)
	for _, arrival := range official.Arrivals()[before:] {
		assert.Contains(t, append(want[2], "last"), string(arrival.Body))
	}
}

func queueIDs(queues []client.Queue) (ids []int) {
	for _, q := range queues {
		ids = append(ids, int(q.QueueID))
	}
	return ids
}

// shareInTurn compares the SDK's shares with the official Go client's circle strategy.
func shareInTurn(t *testing.T, nameServers []string) {
	c := connect(t, nameServers)
	topic, members := newTopic(t, c, 8), []string{"a", "b", "c"}
	var queues []*primitive.MessageQueue
	for id := range 8 {
		queues = append(queues, &primitive.MessageQueue{QueueId: id})
	}
	var ours []*inbox
	want := make([][]int, len(members))
	for i, member := range members {
		ours = append(ours, consume(t, c, topic, topic, nil, client.WithRoundRobin()))
		for _, q := range consumer.AllocateByAveragelyCircle(topic, member, queues, members) {
			want[i] = append(want[i], q.QueueId)
		}
	}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.ElementsMatch(c, want, [][]int{queueIDs(ours[0].Queues()), queueIDs(ours[1].Queues()), queueIDs(ours[2].Queues())})
	}, patience, tick)
}

func exchangeMessages(t *testing.T, d *driver.Driver, nameServers []string) {
	c := connect(t, nameServers)
	topic, body := newTopic(t, c, 1), bytes.Repeat([]byte("compress me "), 1000)
	config := driver.Config{NameServers: nameServers, Group: topic, Topic: topic, FromFirst: true, SendTimeoutMillis: 30_000}
	want := driver.Message{Topic: topic, Tag: "标签", Keys: "k1 ключ", Properties: map[string]string{"région": "été"}, Body: body}

	d.Producer(t, config).Send(t, driver.Sync, want)
	got := readAll(t, c, topic)
	require.Len(t, got, 1)
	assert.Equal(t, []any{want.Tag, []string{"k1", "ключ"}, "été", body}, []any{got[0].Tag, got[0].Keys(), got[0].Property("région"), got[0].Body})

	codecs := []client.Compression{client.NoCompression, client.Zlib}
	if d.Flavor != driver.Go {
		codecs = append(codecs, client.LZ4, client.Zstd)
	}
	for _, codec := range codecs {
		_, err := newProducer(t, c, client.WithCompression(codec, 0)).Send(t.Context(),
			client.Message{Topic: topic, Tag: want.Tag, Keys: []string{"k1", "ключ"}, Properties: want.Properties, Body: body})
		require.NoError(t, err)
	}
	official := d.Consumer(t, driver.Push, config)
	require.Eventually(t, func() bool { return len(official.Arrivals()) > len(codecs) }, patience, tick)
	for _, a := range official.Arrivals() {
		assert.Equal(t, []any{want.Tag, want.Keys, "été", body}, []any{a.Tag, a.Keys, a.Properties["région"], a.Body})
	}
}
