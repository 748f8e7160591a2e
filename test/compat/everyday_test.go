package compat

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// TestEveryday runs what most applications do, with the libraries that TestServing and TestKinds leave out.
// Not all of them tell where a message lies, so these scenarios judge by its content.
func TestEveryday(t *testing.T) {
	if onStock() {
		t.Skip("RocketMQ stores a batch from C++ as one message, and may start a new group after its first message")
	}
	t.Parallel()
	c := newCluster(t, "broker-a", 3, kindsSettings...)
	c.Start(t)
	scenarios := map[string]func(scene){
		"send modes":   everySendModeArrives,
		"tags":         onlySubscribedTagsArrive,
		"backlog":      backlogThenRestart,
		"retries":      failuresAreRetriedThenDead,
		"ordered":      orderlyConsumerRespectsLocks,
		"delay levels": delayLevelsHold,
		"transactions": transactionsDecide,
	}
	var wg sync.WaitGroup
	for _, f := range driver.Others {
		// This one goes first and alone: it also gets the library through its slow first calls.
		t.Run("auto-creation/"+f.Name, func(t *testing.T) { firstSendCreatesTheTopic(newScene(t, c, f)) })
	}
	for _, f := range driver.Others {
		for name, run := range scenarios {
			if f == driver.Cpp && name == "transactions" {
				continue // the Python package has none
			}
			wg.Go(func() { t.Run(name+"/"+f.Name, func(t *testing.T) { run(newScene(t, c, f)) }) })
		}
	}
	wg.Wait()
}

// defaultConsumer starts a push consumer with the library's own start policy.
func (s scene) defaultConsumer(tags string) *driver.Consumer {
	s.Helper()
	config := s.config(tags)
	config.FromFirst = false
	return s.lib.Consumer(s, driver.Push, config)
}

// receiveContent waits for as many deliveries as want has messages, and checks that they have exactly that content.
func (s scene) receiveContent(c *driver.Consumer, want ...driver.Message) {
	s.Helper()
	var sent, got []driver.Delivery
	for _, m := range want {
		sent = append(sent, driver.Delivery{Message: m})
	}
	for _, arrival := range s.awaitBodies(c, bodies(sent)...) {
		got = append(got, driver.Delivery{Message: arrival.Message})
	}
	require.ElementsMatch(s, describe(sent), describe(got))
}

func firstSendCreatesTheTopic(s scene) {
	awaitQueues(s, driver.Go, s.nameServers, "TBW102", 8)
	p, m := s.producer(), s.message("", "first")
	s.sendUntilAcknowledged(p, m) // a JVM's first request loads so many classes that it can time out
	awaitQueues(s, driver.Go, s.nameServers, s.topic, 4)
	s.awaitAmong(s.defaultConsumer(""), []driver.Message{m})
}

func everySendModeArrives(s scene) {
	s.createTopic(1)
	c, p := s.defaultConsumer(""), s.producer()
	var want []driver.Message
	for _, mode := range []driver.SendMode{driver.Sync, driver.Async, driver.Batch, driver.OneWay} {
		messages := []driver.Message{s.richMessage(string(mode))}
		if mode == driver.Batch {
			messages = append(messages, s.richMessage("second of the batch"))
		}
		receipt := p.Send(s, mode, messages...)
		if mode != driver.OneWay {
			require.EqualValues(s, len(want), receipt.Offset, "the offset of the %s send", mode)
		}
		want = append(want, messages...)
	}
	compressed := s.richMessage(fmt.Sprint(slices.Repeat([]string{"squeeze me"}, 1000)))
	compressed.Keys, compressed.Properties = "", nil
	s.send(p, compressed)
	s.receiveContent(c, append(want, compressed)...)
}

func (s scene) richMessage(name string) driver.Message {
	m := s.marked("héllo, 世界: "+name, userPrefix, `naïve "`+name+`"`)
	m.Tag, m.Keys = "größe", fmt.Sprint("key-", len(name))
	return m
}

func onlySubscribedTagsArrive(s scene) {
	s.createTopic(1)
	red, blue := s.message("red", "r"), s.message("blue", "b")
	s.send(s.producer(), s.message("green", "g"), red, s.message("", "none"), blue)
	s.receiveContent(s.defaultConsumer("red || blue"), red, blue)
}

func backlogThenRestart(s scene) {
	s.createTopic(4)
	p := s.producer()
	early, late := s.numbered("early", 10), s.numbered("late", 10)
	s.send(p, early...)
	first := s.defaultConsumer("")
	s.receiveContent(first, early...)
	s.awaitCommits()
	first.Close(s)

	s.send(p, late...)
	s.receiveContent(s.defaultConsumer(""), late...)
}
