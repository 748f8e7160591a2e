package compat

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
	"github.com/keelmq/keelmq/test/rocketmq"
)

// scene is one test's use of a cluster through one client library. Its topic and group are its own.
type scene struct {
	*testing.T
	cluster     cluster
	nameServers []string
	lib         *driver.Driver
	topic       string
	group       string
}

func newScene(t *testing.T, c cluster, f driver.Flavor) scene {
	awaitSpareCPU()
	name := uniqueName(t)
	return scene{T: t, cluster: c, nameServers: c.NameServers(), lib: use(t, f), topic: name, group: name}
}

// with returns the same topic seen through another library, as a group of its own.
func (s scene) with(f driver.Flavor) scene {
	s.lib, s.group = use(s, f), s.topic+"_"+f.Name
	return s
}

func (s scene) createTopic(queues int) []driver.Queue {
	s.Helper()
	return createTopic(s, s.nameServers, s.topic, queues, s.cluster.BrokerAddr())
}

// config has a long send timeout, since many scenes start at once.
func (s scene) config(tags string) driver.Config {
	return driver.Config{
		NameServers: s.nameServers, Group: s.group, Topic: s.topic, Tags: tags,
		FromFirst: true, SendTimeoutMillis: 30_000,
	}
}

func (s scene) producer() *driver.Producer {
	s.Helper()
	return s.lib.Producer(s, s.config(""))
}

func (s scene) consumer(style driver.Style, tags string) *driver.Consumer {
	s.Helper()
	if stockServer() == "rocketmq4" && s.lib.Release == rocketmq.V5 && style == driver.Lite {
		s.Skip("RocketMQ 4 lacks the request that this client's lite pull sends")
	}
	return s.lib.Consumer(s, style, s.config(tags))
}

func (s scene) reader(tags string) *driver.Reader {
	s.Helper()
	return s.lib.Reader(s, s.config(tags))
}

func (s scene) message(tag, body string) driver.Message {
	return driver.Message{Topic: s.topic, Tag: tag, Body: []byte(body)}
}

// send sends each message synchronously, and returns the deliveries that must follow.
func (s scene) send(p *driver.Producer, messages ...driver.Message) (want []driver.Delivery) {
	s.Helper()
	for _, m := range messages {
		want = append(want, driver.Delivery{Message: m, Receipt: p.Send(s, driver.Sync, m)})
	}
	return want
}

// numbered returns n messages with distinct bodies.
func (s scene) numbered(prefix string, n int) (messages []driver.Message) {
	for i := range n {
		messages = append(messages, s.message("", fmt.Sprint(prefix, "-", i)))
	}
	return messages
}

func (s scene) pull(r *driver.Reader, queue driver.Queue, offset int64, count int) driver.PullResult {
	s.Helper()
	result, err := r.Pull(queue, offset, count)
	require.NoError(s, err)
	return result
}

// readQueue returns all that a queue holds, which must be something, and checks that offsets have no gaps.
func (s scene) readQueue(r *driver.Reader, queue driver.Queue) (all []driver.Delivery) {
	s.Helper()
	for {
		result := s.pull(r, queue, int64(len(all)), 32)
		require.Equal(s, driver.Found, result.Status, "%v at %d", queue, len(all))
		for _, d := range result.Deliveries {
			require.EqualValues(s, len(all), d.Offset)
			all = append(all, d)
		}
		require.EqualValues(s, len(all), result.Next)
		if result.Next == result.Max {
			return all
		}
	}
}

// receive waits for as many deliveries as want has, and checks that they are exactly those.
func (s scene) receive(c *driver.Consumer, want []driver.Delivery) {
	s.Helper()
	eventually(s, patience, func() error {
		return unless(len(c.Arrivals()) >= len(want), "%s has %d of %d messages", s.group, len(c.Arrivals()), len(want))
	})
	require.ElementsMatch(s, describe(want), describe(deliveries(c)))
}

// awaitCommits waits until the broker has the group's offsets at the end of every queue.
func (s scene) awaitCommits() {
	s.Helper()
	admin := use(s, driver.Java4).Admin(s, s.nameServers)
	defer admin.Close(s)
	eventually(s, patience, func() error {
		progress, err := admin.Progress(s.group, s.topic)
		for _, p := range progress {
			err = errors.Join(err, unless(p.Committed == p.End, "%s is behind: %+v", s.group, p))
		}
		return errors.Join(err, unless(len(progress) > 0, "%s has no offsets", s.group))
	})
}

func deliveries(c *driver.Consumer) (all []driver.Delivery) {
	for _, a := range c.Arrivals() {
		all = append(all, a.Delivery)
	}
	return all
}

// userPrefix starts the name of every property that a test sets.
const userPrefix = "user"

// onAnyNode returns the part of an offset ID that every node agrees on: the place in the log. The address before it
// is that of the node that served the client, and a leader whose disk stalls hands over at any time.
func onAnyNode(offsetID string) string {
	const placeDigits = 16
	if onStock() || len(offsetID) < placeDigits {
		return offsetID
	}
	return offsetID[len(offsetID)-placeDigits:]
}

// describe renders all that must survive the trip, short enough for a failure message.
func describe(deliveries []driver.Delivery) (lines []string) {
	for _, d := range deliveries {
		body := string(d.Body)
		if len(body) > 100 {
			body = fmt.Sprintf("%d bytes, SHA-256 %x", len(body), sha256.Sum256(d.Body))
		}
		properties := map[string]string{}
		for name, value := range d.Properties {
			if strings.HasPrefix(name, userPrefix) {
				properties[name] = value
			}
		}
		d.OffsetID = onAnyNode(d.OffsetID)
		lines = append(lines, fmt.Sprintf("%s %q tag=%q keys=%q flag=%d %q at %+v",
			d.Topic, body, d.Tag, d.Keys, d.Flag, properties, d.Receipt))
	}
	return lines
}
