package compatgrpc

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// A kill -9 of the one node whose address the clients were given fails no send and loses no message.
// The clients have their default settings. Node's client is left out, as it can use only one address.
func TestKill(t *testing.T) {
	victims := map[string]func(*testing.T, *procs.Group) *procs.Node{
		"leader":   func(t *testing.T, g *procs.Group) *procs.Node { return procstest.Leader(t, g) },
		"follower": follower,
	}
	for role, pick := range victims {
		t.Run(role, func(t *testing.T) {
			// A busy machine must cause no election. A kill closes sockets, so it is noticed as soon as ever.
			g := procstest.Start(t, procs.Options{Flags: []string{"--leader-idle", "3s"}})
			victim := pick(t, g)
			var streams []*stream
			for _, f := range []driver.Flavor{driver.GRPCJava, driver.GRPCJava50, driver.GRPCGo, driver.GRPCPython} {
				streams = append(streams, newStream(t, use(t, f), g, victim))
			}
			for _, s := range streams {
				s.start(t)
			}
			for _, s := range streams {
				s.awaitFlow(t, time.Time{})
			}
			killed := time.Now()
			victim.Kill()
			gone := time.Now()
			for _, s := range streams {
				t.Logf("%s receives again after %s", s.name, s.awaitFlow(t, gone).Sub(killed).Round(time.Millisecond))
			}
			for _, s := range streams {
				s.stop()
			}
			for _, s := range streams {
				eventually(t, s.complete)
			}
			t.Logf("every message has arrived after %s", time.Since(killed).Round(time.Millisecond))
		})
	}
}

// stream is one library's producer, which sends until it is stopped, and its push consumer.
type stream struct {
	name     string // also of its topic and group
	producer *driver.Publisher
	consumer *driver.Consumer
	// began has the time at which each successful send began, by message ID.
	began sync.Map
	stop  func()
}

func newStream(t *testing.T, lib *driver.Driver, g *procs.Group, victim *procs.Node) *stream {
	// A library's first call loads so much that it can outlast the default timeout on a busy machine.
	first := driver.Config{Endpoint: victim.GRPCAddr, Topic: "first", SendTimeoutMillis: requestTimeoutMillis}
	lib.Publisher(t, first).Send(t, driver.Sync, driver.Message{Topic: first.Topic, Body: []byte("first")})

	config := driver.Config{Endpoint: victim.GRPCAddr, Topic: lib.Name, Group: lib.Name}
	producer := lib.Publisher(t, config)
	// Go's push consumer asks only the addresses that it was given for its assignment, and stops if none answers.
	for _, n := range g.Nodes {
		if lib.Flavor == driver.GRPCGo && n != victim {
			config.Endpoint += ";" + n.GRPCAddr
		}
	}
	return &stream{name: lib.Name, producer: producer, consumer: lib.Consumer(t, driver.Push, config)}
}

func (s *stream) start(t *testing.T) {
	const senders, pause = 2, 20 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	var sending sync.WaitGroup
	for range senders {
		sending.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				began := time.Now()
				receipt, err := s.producer.Try(driver.Sync, driver.Message{Topic: s.name, Body: []byte("load")})
				if !assert.NoError(t, err) {
					return
				}
				s.began.Store(receipt.MessageID, began)
			}
		})
	}
	s.stop = func() {
		cancel()
		sending.Wait()
	}
	t.Cleanup(s.stop)
}

// awaitFlow waits for many messages whose sends began after since, and returns when the first arrived.
func (s *stream) awaitFlow(t *testing.T, since time.Time) time.Time {
	const many = 100
	var times []time.Time
	eventually(t, func() error {
		times = nil
		for _, arrival := range s.consumer.Arrivals() {
			if began, ok := s.began.Load(arrival.MessageID); ok && began.(time.Time).After(since) {
				times = append(times, arrival.At)
			}
		}
		if len(times) < many {
			return fmt.Errorf("%s has %d of %d new messages", s.name, len(times), many)
		}
		return nil
	})
	return times[0]
}

func (s *stream) complete() error {
	arrived := map[any]bool{}
	for _, arrival := range s.consumer.Arrivals() {
		arrived[arrival.MessageID] = true
	}
	var missing []any
	for id := range s.began.Range {
		if !arrived[id] {
			missing = append(missing, id)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s lacks %v", s.name, missing)
	}
	return nil
}
