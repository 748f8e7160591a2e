package compat

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// hold is how long the libraries ask a broker to hold a pull.
const hold = 20 * time.Second

func pullWalksTheQueue(s scene) {
	queues := s.createTopic(2)
	p, r := s.producer(), s.reader("")
	var want []driver.Delivery
	for _, m := range s.numbered("m", 5) {
		want = append(want, driver.Delivery{Message: m, Receipt: p.SendTo(s, queues[1], m)})
	}
	require.Equal(s, describe(want), describe(s.readQueue(r, queues[1])))

	middle := s.pull(r, queues[1], 1, 3)
	require.Equal(s, describe(want[1:4]), describe(middle.Deliveries))
	middle.Deliveries = nil
	require.Equal(s, driver.PullResult{Status: driver.Found, Next: 4, Min: 0, Max: 5}, middle)

	beyond := s.pull(r, queues[1], 99, 1)
	require.Equal(s, driver.PullResult{Status: driver.OffsetIllegal, Next: 5, Min: 0, Max: 5}, beyond)
	unwritten := s.pull(r, queues[0], 1, 1)
	require.Equal(s, driver.PullResult{Status: driver.OffsetIllegal}, unwritten)

	if s.lib.Flavor != driver.Go {
		first, end := r.Bounds(s, queues[1])
		require.Equal(s, [2]int64{0, 5}, [2]int64{first, end})
	}
}

func longPollWakes(s scene) {
	queue := s.createTopic(1)[0]
	p, r := s.producer(), s.reader("")
	s.send(p, s.message("", "old"))
	s.readQueue(r, queue)

	var (
		result   driver.PullResult
		err      error
		answered = make(chan struct{})
		asked    = time.Now()
	)
	go func() {
		defer close(answered)
		result, err = r.Pull(queue, 1, 32)
	}()
	select {
	case <-answered:
		s.Fatalf("the pull was not held: %+v, %v", result, err)
	case <-time.After(time.Second):
	}
	// This pull shares the connection, and overtakes the held one.
	require.Len(s, s.pull(r, queue, 0, 1).Deliveries, 1)

	want := s.send(p, s.message("", "new"))
	<-answered
	require.NoError(s, err)
	require.Equal(s, describe(want), describe(result.Deliveries))
	require.Less(s, time.Since(asked), hold, "the message must end the hold")
}

func idlePullExpires(s scene) {
	queue := s.createTopic(1)[0]
	r := s.reader("")
	asked := time.Now()
	require.Equal(s, driver.PullResult{Status: driver.NoNewMessage}, s.pull(r, queue, 0, 32))
	require.Greater(s, time.Since(asked), hold/2)
}
