package main

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/workload"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/test/driver"
)

const (
	topic      = "official"
	maxRetries = 2
	// always is more failures than a message lives to see.
	always = 1000
	// maxPause is how long a handler may take. With some always at work, each fault meets a send-back.
	maxPause     = time.Second
	feedInterval = 150 * time.Millisecond
	// slowness covers a pull that times out (30 s), then a heartbeat (30 s) and a rebalance (20 s).
	slowness = 80 * time.Second
)

// flavors are the libraries. Each has a group named after it, with one member on its default settings.
var flavors = []driver.Flavor{driver.Go212, driver.Java4, driver.Java5}

// official has consumers that fail most messages once or twice, and some until they are dead letters.
var official = newOfficial()

func newOfficial() workload.Workload {
	w := workload.Workload{
		Name:          "official",
		Topics:        map[string]int32{topic: 1},
		FailingGroups: map[string]string{},
		Proof:         []history.Kind{history.Handle},
		// The libraries send a heartbeat every 30 s. With one delay level, every retry waits a second.
		Flags:    []string{"--client-expiry", "2m", "--delay-levels", "1s"},
		Slowness: slowness,
		Prepare:  startConsumers,
		Start: func(e *workload.Env) {
			for _, f := range flavors {
				e.Watch(message.DeadLetterPrefix + f.Name)
			}
		},
	}
	for _, f := range flavors {
		w.FailingGroups[f.Name] = topic
		// A library would find a retry topic that came later only at its next refresh of the routes.
		w.Topics[message.RetryTopicPrefix+f.Name], w.Topics[message.DeadLetterPrefix+f.Name] = 1, 1
	}
	return w
}

// instructions tell the consumers what to do with a message.
func instructions(rng *rand.Rand) message.Properties {
	return message.Properties("").
		With(driver.Failures, strconv.Itoa([]int{0, 1, 1, maxRetries, always}[rng.IntN(5)])).
		With(driver.Pause, strconv.FormatInt(rng.Int64N(maxPause.Milliseconds()), 10))
}

func startConsumers(e *workload.Env) error {
	drivers, err := sharedDrivers(e.SharedDir)
	if err != nil {
		return err
	}
	e.Feed(topic, feedInterval, instructions)
	errs := make([]error, len(drivers))
	var wg sync.WaitGroup
	for i, d := range drivers {
		wg.Go(func() { errs[i] = startConsumer(e, d) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// startConsumer returns once a message has come back to the consumer, so that the first fault finds it at work.
func startConsumer(e *workload.Env, d *driver.Driver) error {
	config := driver.Config{
		NameServers: e.NameServers(), Group: d.Name, Topic: topic, Tags: "*", FromFirst: true,
		App: driver.AppConfig{MaxRetries: maxRetries},
	}
	retried := make(chan struct{})
	noteRetried := sync.OnceFunc(func() { close(retried) })
	listen := func(event driver.Reply) {
		for _, delivery := range event.Deliveries {
			retries, _ := strconv.Atoi(delivery.Properties[driver.Reconsumed])
			failures, _ := strconv.Atoi(delivery.Properties[driver.Failures])
			e.Handled(d.Name, delivery.Body, retries >= failures) // the App's own rule
			if retries > 0 {
				noteRetried()
			}
		}
	}
	shutDown, err := d.RunApp(config, listen)
	if err != nil { // a cold JVM on a busy machine can miss the library's 3 s for its first request
		shutDown, err = d.RunApp(config, listen)
	}
	if err != nil {
		return err
	}
	e.OnClose(func() {
		if err := shutDown(); err != nil {
			log.Print(err)
		}
	})
	select {
	case <-retried:
		return nil
	case <-time.After(slowness):
		return fmt.Errorf("the consumer of %s got no retry, even without faults", d.Name)
	}
}

var shared struct {
	once    sync.Once
	drivers []*driver.Driver
	err     error
}

// sharedDrivers starts one program for each library, which serves every run and ends with this process.
func sharedDrivers(dir string) ([]*driver.Driver, error) {
	shared.once.Do(func() {
		for _, f := range flavors {
			d, err := driver.Start(f, filepath.Join(dir, "clients", f.Name))
			shared.drivers, shared.err = append(shared.drivers, d), errors.Join(shared.err, err)
		}
	})
	return shared.drivers, shared.err
}
