package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/remoting"
)

const (
	relayedClients = 1000
	// thinkTime is each client's rest between an answer and its next send.
	thinkTime = 100 * time.Millisecond
)

func TestHandoversAtADistanceFailNoSendOfAThousandRelayedClients(t *testing.T) {
	for _, roundTrip := range []time.Duration{20 * time.Millisecond, 60 * time.Millisecond} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			// With this, a busy machine causes no election.
			g, _ := procstest.StartApart(t, roundTrip, procs.Options{Flags: []string{"--leader-idle", "6s"}})
			handOver(t, g, 3)
		})
	}
}

// BenchmarkHandover reports the longest that any of a follower's clients waits for one
// send, around each of several handovers, with default settings. The target is a worst
// pause under 500 ms at 20 ms.
func BenchmarkHandover(b *testing.B) {
	for _, ms := range []time.Duration{20, 60, 200} {
		roundTrip := ms * time.Millisecond
		b.Run(roundTrip.String(), func(b *testing.B) {
			g, _ := procstest.StartApart(b, roundTrip, procs.Options{})
			pauses := handOver(b, g, 10)
			slices.Sort(pauses)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(pauses[len(pauses)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(pauses[len(pauses)-1].Seconds()*1000, "worst-ms")
		})
	}
}

// handOver moves the leadership between two members while the third relays for all
// clients. It returns each handover's longest send, and requires that every send is stored once.
func handOver(t testing.TB, g *procs.Group, times int) (pauses []time.Duration) {
	admin := connect(t, g)
	require.NoError(t, admin.CreateTopic(t.Context(), "t", client.TopicSettings{Queues: 1}))
	leader := procstest.Leader(t, g)
	others := slices.DeleteFunc(slices.Clone(g.Nodes), func(n *procs.Node) bool { return n == leader })
	relay, next := others[0], others[1]

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var sends sendTally
	for i := range relayedClients {
		conn, err := remoting.Dial(ctx, relay.BrokerAddr, nil)
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		running.Go(func() { sends.run(ctx, conn, i) })
	}
	sends.awaitAll(t)
	for range times {
		_, err := admin.TransferLeader(t.Context(), "broker-a", next.Name)
		require.NoError(t, err)
		pauses = append(pauses, sends.awaitAll(t))
		leader, next = next, leader
	}
	stop()
	running.Wait()

	require.Empty(t, sends.failures)
	queues, err := admin.TopicQueues(t.Context(), "t")
	require.NoError(t, err)
	require.EqualValues(t, sends.stored, queues[0].MaxOffset)
	return pauses
}

// sendTally is what became of the clients' sends.
type sendTally struct {
	mu     sync.Mutex
	stored int
	// failures counts each kind.
	failures map[string]int
	longest  time.Duration
	// begun is when each client began its last send that has ended.
	begun [relayedClients]time.Time
}

// run sends for one client, until ctx ends.
func (s *sendTally) run(ctx context.Context, conn *remoting.Conn, client int) {
	request, last := sendRequest(), int64(-1)
	for rest := thinkTime * time.Duration(client) / relayedClients; pause.For(ctx, rest); rest = thinkTime {
		began := time.Now()
		reply, err := conn.Call(context.WithoutCancel(ctx), request)
		if err == nil {
			err = reply.Err()
		}
		if err == nil {
			header, before := reply.Reader(), last
			if last = header.Int64("queueOffset"); last <= before {
				err = fmt.Errorf("offset %d follows %d", last, before)
			}
		}
		s.note(client, began, err)
	}
}

func (s *sendTally) note(client int, began time.Time, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.begun[client], s.longest = began, max(s.longest, time.Since(began))
	if err == nil {
		s.stored++
		return
	}
	if s.failures == nil {
		s.failures = map[string]int{}
	}
	s.failures[err.Error()]++
}

// awaitAll waits until every client has made another whole send, and returns the longest since the last call.
func (s *sendTally) awaitAll(t testing.TB) (longest time.Duration) {
	now := time.Now()
	require.Eventually(t, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if slices.ContainsFunc(s.begun[:], now.After) {
			return false
		}
		longest, s.longest = s.longest, 0
		return true
	}, time.Minute, 10*time.Millisecond)
	return longest
}
