package compat

import (
	"math/rand/v2"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

func sendModes(s scene) {
	queue := s.createTopic(1)[0]
	p := s.producer()

	var want []driver.Delivery
	for i, mode := range []driver.SendMode{driver.Sync, driver.Async} {
		m := s.message("single", string(mode))
		receipt := p.Send(s, mode, m)
		require.Equal(s, queue, receipt.Queue)
		require.EqualValues(s, i, receipt.Offset)
		want = append(want, driver.Delivery{Message: m, Receipt: receipt})
	}

	batch := s.numbered("batch", 3)
	for i := range batch {
		own := string(batch[i].Body)
		batch[i].Tag, batch[i].Keys, batch[i].Flag = "tag-"+own, "key-"+own, int32(i)
		batch[i].Properties = map[string]string{userPrefix: own}
	}
	receipt := p.Send(s, driver.Batch, batch...)
	require.EqualValues(s, 2, receipt.Offset)
	ids := strings.Split(receipt.OffsetID, ",")
	require.Len(s, ids, len(batch))
	for i, m := range batch {
		want = append(want, driver.Delivery{Message: m, Receipt: driver.Receipt{Queue: queue, Offset: int64(2 + i), OffsetID: ids[i]}})
	}

	p.Send(s, driver.OneWay, s.message("", "one-way"))

	r := s.reader("")
	last := s.pull(r, queue, 5, 1)
	require.Len(s, last.Deliveries, 1)
	require.Equal(s, "one-way", string(last.Deliveries[0].Body))
	require.Equal(s, describe(append(want, last.Deliveries...)), describe(s.readQueue(r, queue)))
}

func sendCreatesTheTopic(s scene) {
	// Producers take the template's route, which a broker that has just started may not have registered yet.
	awaitQueues(s, driver.Go, s.nameServers, "TBW102", 8)
	want := s.send(s.producer(), s.numbered("m", 8)...)
	awaitQueues(s, s.lib.Flavor, s.nameServers, s.topic, 4)
	s.receive(s.consumer(driver.Push, ""), want)
}

func compressedBody(s scene) {
	queue := s.createTopic(1)[0]
	m := s.message("", strings.Repeat("squeeze me ", 10_000))
	want := s.send(s.producer(), m)
	got := s.readQueue(s.reader(""), queue)
	require.Equal(s, describe(want), describe(got))
	require.Less(s, got[0].StoreSize, len(m.Body)/10, "the body is stored as the client compressed it")
}

func largeBody(s scene) {
	s.createTopic(1)
	want := s.send(s.producer(), s.message("", "before"), s.message("", noise(3<<20)), s.message("", "after"))
	s.receive(s.consumer(driver.Push, ""), want)
}

// refusedSendsStoreNothing needs the Go client, which leaves these checks to the broker.
func refusedSendsStoreNothing(s scene) {
	queue := s.createTopic(1)[0]
	p := s.producer()

	longProperty := s.message("", "m")
	longProperty.Properties = map[string]string{userPrefix: strings.Repeat("x", 40_000)}
	for _, m := range []driver.Message{s.message("", noise(5<<20)), longProperty} {
		_, err := p.Try(driver.Sync, m)
		require.Error(s, err)
		require.Regexp(s, `CODE: 13, DESC: \S`, err.Error())
	}
	_, err := p.Try(driver.Sync, driver.Message{Topic: "not a topic!", Body: []byte("m")})
	require.Error(s, err)
	require.Regexp(s, `(?i)CODE: \d+, DESC: .*topic`, err.Error())

	want := s.send(p, s.message("", "fine"))
	require.Equal(s, describe(want), describe(s.readQueue(s.reader(""), queue)))
}

// noise returns n bytes that do not compress.
func noise(n int) string {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}
