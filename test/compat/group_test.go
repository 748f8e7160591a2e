package compat

import (
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// rebalanceInterval is how often the libraries divide the queues when no notice comes.
const rebalanceInterval = 20 * time.Second

func consumersShareAGroup(s scene, style driver.Style) {
	queues := s.createTopic(4)
	p := s.producer()
	sendRound := func(name string) (sent []driver.Delivery) {
		for i, m := range s.numbered(name, len(queues)) {
			sent = append(sent, driver.Delivery{Message: m, Receipt: p.SendTo(s, queues[i], m)})
		}
		return sent
	}
	// owners waits until the consumers have the queues in equal shares, then checks that each gets its messages.
	owners := func(round string, consumers ...*driver.Consumer) {
		// Each round starts soon after a rebalance, so only a notice can bring another in time.
		eventually(s, rebalanceInterval*3/4, func() error { return sharedEvenly(queues, consumers...) })
		sent := sendRound(round)
		for _, c := range consumers {
			eventually(s, patience, func() (err error) {
				got := describe(deliveries(c))
				for i, line := range describe(sent) {
					owned := slices.Contains(c.Queues(), sent[i].Queue)
					err = errors.Join(err, unless(!owned || slices.Contains(got, line), "its owner lacks %s", line))
				}
				return err
			})
		}
	}

	first := s.consumer(style, "")
	eventually(s, patience, func() error { return sharedEvenly(queues, first) })
	second := s.consumer(style, "")
	owners("together", first, second)
	first.Close(s)
	owners("alone", second)
}

// sharedEvenly checks that each queue has one owner, and that all consumers own as many.
func sharedEvenly(queues []driver.Queue, consumers ...*driver.Consumer) (err error) {
	owners := map[driver.Queue]int{}
	for _, c := range consumers {
		share := c.Queues()
		err = errors.Join(err, unless(len(share) == len(queues)/len(consumers), "one of %d consumers owns %v", len(consumers), share))
		for _, q := range share {
			owners[q]++
		}
	}
	for _, q := range queues {
		err = errors.Join(err, unless(owners[q] == 1, "%v has %d owners", q, owners[q]))
	}
	return err
}

func consumerResumes(s scene, style driver.Style) {
	s.createTopic(4)
	p := s.producer()
	want := s.send(p, s.numbered("early", 10)...)
	first := s.consumer(style, "")
	s.receive(first, want)
	s.awaitCommits()
	first.Close(s)

	want = s.send(p, s.numbered("late", 10)...)
	s.receive(s.consumer(style, ""), want)
}

func commitAndQueryOffset(s scene) {
	queue := s.createTopic(1)[0]
	r := s.reader("")
	s.send(s.producer(), s.numbered("m", 5)...)
	s.readQueue(r, queue)
	// An offset may also go back.
	for _, offset := range []int64{4, 2} {
		r.Commit(s, queue, offset)
		eventually(s, patience, func() error {
			// Only a new reader is sure to ask the broker.
			fresh := s.reader("")
			defer fresh.Close(s)
			got := fresh.Committed(s, queue)
			return unless(got == offset, "the broker has offset %d, not %d", got, offset)
		})
	}
}

func searchByTime(s scene) {
	queue := s.createTopic(1)[0]
	p, r := s.producer(), s.reader("")
	for _, m := range s.numbered("m", 4) {
		s.send(p, m)
		// Store times count milliseconds, and these must differ.
		time.Sleep(5 * time.Millisecond)
	}
	eventually(s, patience, func() error {
		return unless(len(s.readQueue(r, queue)) == 4, "the queue lacks messages")
	})
	stored := s.readQueue(r, queue)
	for _, d := range stored {
		at := time.UnixMilli(d.StoreMillis)
		require.WithinDuration(s, time.Now(), at, 2*patience)
		require.Equal(s, d.Offset, r.Search(s, queue, at), "at the store time")
		require.Equal(s, d.Offset, r.Search(s, queue, at.Add(-time.Millisecond)), "just before the store time")
	}
	require.Zero(s, r.Search(s, queue, time.Now().Add(-time.Hour)))
	if !onStock() {
		// RocketMQ 4 gives the last message's offset.
		require.EqualValues(s, len(stored), r.Search(s, queue, time.Now().Add(time.Hour)))
	}
}
