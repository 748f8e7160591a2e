package compat

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// app is an application on a library's default settings: one producer that sends steadily, and one group
// of push consumers, on a topic of its own.
type app struct {
	lib       *driver.Driver
	topic     string
	queues    []driver.Queue // at the start
	producer  *driver.Producer
	consumers []*driver.Consumer
	// flowing is when every queue had delivered. Checks start there: a new group may rightly skip what came
	// before, and concurrent first sends can fail inside the Go client while it stores its first route.
	flowing time.Time
	// stopSending returns once every send has its outcome.
	stopSending func()

	mu    sync.Mutex
	sends []send // finished ones
}

// lastBody numbers the messages of all apps.
var lastBody atomic.Int64

type send struct {
	driver.Receipt
	body       string
	start, end time.Time
	err        error
}

// workload describes an app.
type workload struct {
	nameServers []string
	consumers   int
	// modes take turns. The default is Sync.
	modes []driver.SendMode
	// every is the time between the starts of two sends: a slow send holds up no other.
	every time.Duration
}

// queuesPerBroker is the size of an app's topic.
const queuesPerBroker = 4

// startApps starts an app for each library, on new topics on the given brokers.
func startApps(t testing.TB, w workload, brokerAddrs ...string) (apps []*app) {
	t.Helper()
	for _, f := range driver.Defaults {
		queues := createTopic(t, w.nameServers, uniqueName(t)+"_"+f.Name, queuesPerBroker, brokerAddrs...)
		// A JVM's first request loads so many classes that it can time out. This one is retried.
		awaitQueues(t, f, w.nameServers[:1], queues[0].Topic, len(queues))
		apps = append(apps, startApp(t, f, queues, w))
	}
	return apps
}

// startApp starts an app on a topic's queues, and returns once each has carried a message.
// The group has the topic's name.
func startApp(t testing.TB, f driver.Flavor, queues []driver.Queue, w workload) *app {
	t.Helper()
	awaitSpareCPU()
	topic := queues[0].Topic
	a := &app{lib: use(t, f), topic: topic, queues: queues}
	config := driver.Config{NameServers: w.nameServers, Group: topic, Topic: topic}
	a.producer = a.lib.Producer(t, config)
	for range w.consumers {
		a.consumers = append(a.consumers, a.lib.Consumer(t, driver.Push, config))
	}
	eventually(t, patience, func() error { return sharedEvenly(queues, a.consumers...) })

	if w.modes == nil {
		w.modes = []driver.SendMode{driver.Sync}
	}
	stop := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(w.every)
		defer ticker.Stop()
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			case <-ticker.C:
				wg.Go(func() { a.send(w.modes[i%len(w.modes)], fmt.Sprint(lastBody.Add(1))) })
			}
		}
	})
	a.stopSending = sync.OnceFunc(func() {
		close(stop)
		wg.Wait()
	})
	t.Cleanup(a.stopSending)
	a.awaitFlow(t, patience, time.Time{}, queues)
	a.flowing = time.Now()
	return a
}

func (a *app) send(mode driver.SendMode, body string) {
	s := send{body: body, start: time.Now()}
	s.Receipt, s.err = a.producer.Try(mode, driver.Message{Topic: a.topic, Body: []byte(body)})
	s.end = time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sends = append(a.sends, s)
}

// sendsSince returns the finished sends that started after since, in the order of their ends.
func (a *app) sendsSince(since time.Time) []send {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.sends), func(s send) bool { return !s.start.After(since) })
}

// arrivals returns the times at which each body was delivered.
func (a *app) arrivals() map[string][]time.Time {
	times := map[string][]time.Time{}
	for _, c := range a.consumers {
		for _, arrival := range c.Arrivals() {
			times[string(arrival.Body)] = append(times[string(arrival.Body)], arrival.At)
		}
	}
	return times
}

// awaitFlow waits until each queue has delivered a message sent after since, and returns when the last did.
func (a *app) awaitFlow(t testing.TB, limit time.Duration, since time.Time, queues []driver.Queue) (at time.Time) {
	t.Helper()
	eventually(t, limit, func() (err error) {
		arrivals, sends := a.arrivals(), a.sendsSince(since)
		for _, q := range queues {
			var times []time.Time
			for _, s := range sends {
				if s.Queue == q {
					times = append(times, arrivals[s.body]...)
				}
			}
			if len(times) == 0 {
				err = errors.Join(err, fmt.Errorf("nothing new has come through %v", q))
			} else if first := slices.MinFunc(times, time.Time.Compare); first.After(at) {
				at = first
			}
		}
		if err != nil {
			at = time.Time{}
			return errors.Join(err, failures(sends))
		}
		return nil
	})
	return at
}

// awaitAllDelivered stops sending and waits until every acknowledged message has been delivered.
func (a *app) awaitAllDelivered(t testing.TB) {
	t.Helper()
	a.stopSending()
	eventually(t, pollPatience, func() error {
		arrivals := a.arrivals()
		missing := slices.DeleteFunc(a.sendsSince(a.flowing), func(s send) bool { return s.err != nil || arrivals[s.body] != nil })
		if len(missing) > 0 {
			return fmt.Errorf("%s: %d acknowledged messages were not delivered, first %s at %+v",
				a.topic, len(missing), missing[0].body, missing[0].Receipt)
		}
		return nil
	})
}

// requireNoFailedSend checks the sends that started after since.
func (a *app) requireNoFailedSend(t testing.TB, since time.Time) {
	t.Helper()
	sends := a.sendsSince(since)
	require.NotEmpty(t, sends)
	require.NoError(t, failures(sends), a.topic)
}

func failures(sends []send) error {
	failed := slices.DeleteFunc(slices.Clone(sends), func(s send) bool { return s.err == nil })
	if len(failed) == 0 {
		return nil
	}
	const clock = "15:04:05.000"
	return fmt.Errorf("%d of %d sends failed, first from %s to %s: %w",
		len(failed), len(sends), failed[0].start.Format(clock), failed[0].end.Format(clock), failed[0].err)
}

// queuesOf returns the queues of one broker name.
func queuesOf(queues []driver.Queue, broker string) []driver.Queue {
	return slices.DeleteFunc(slices.Clone(queues), func(q driver.Queue) bool { return q.Broker != broker })
}
