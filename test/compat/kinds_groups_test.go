package compat

import (
	"errors"
	"maps"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/test/driver"
)

func broadcastReachesEveryMember(s scene) {
	s.createTopic(4)
	p := s.producer()
	want := s.send(p, s.numbered("early", 4)...)
	members := []*driver.App{s.app(driver.AppConfig{Broadcast: true}), s.app(driver.AppConfig{Broadcast: true})}
	want = append(want, s.send(p, s.numbered("late", 4)...)...)
	for _, member := range members {
		s.receive(member.Consumer, want)
	}
}

// namespacesAreApart uses one topic name and one group name in two namespaces, and in none.
func namespacesAreApart(s scene) {
	apps := map[string]*driver.App{}
	for namespace, prefix := range map[string]string{"east": "east%", "west": "west%", "": ""} {
		createTopic(s, s.nameServers, prefix+s.topic, 1, s.cluster.BrokerAddr())
		apps[namespace] = s.app(driver.AppConfig{Namespace: namespace})
	}
	for _, round := range []string{"first in ", "last in "} {
		for namespace, a := range apps {
			a.Producer.Send(s, driver.Sync, s.message("", round+namespace))
		}
	}
	for namespace, a := range apps {
		s.awaitBodies(a.Consumer, "first in "+namespace, "last in "+namespace)
	}
}

func requestIsAnswered(s scene) {
	queue := s.createTopic(1)[0]
	responder := s.app(driver.AppConfig{})
	s.send(responder.Producer, s.message("", "ready"))
	s.awaitBodies(responder.Consumer, "ready")
	s.group += "_requester"
	requester := s.sender(driver.AppConfig{})
	if onStock() && s.lib.Flavor == driver.Go {
		// RocketMQ finds a requester only after its heartbeat, which Go may send 30 s after its first message.
		s.send(requester.Producer, s.message("", "hello"))
		eventually(s, pollPatience, func() error {
			return s.askBroker(remoting.NewCommand(remoting.GetProducerConns, remoting.Text("producerGroup", s.group))).Err()
		})
	}
	for _, question := range []string{"ping", "还在吗?"} {
		require.Equal(s, "re: "+question, requester.Request(s, queue, s.message("", question)))
	}
}

func traceFollowsAMessage(s scene) {
	const traceTopic = "RMQ_SYS_TRACE_TOPIC"
	s.createTopic(1)
	a := s.app(driver.AppConfig{TraceTopic: traceTopic})
	s.send(a.Producer, s.message("", "traced"))
	properties := s.awaitBodies(a.Consumer, "traced")[0].Properties
	id, want := properties["UNIQ_KEY"], map[string]bool{"Pub": true, "SubBefore": true, "SubAfter": true}
	if stockServer() == "rocketmq4" && s.lib.Flavor == driver.Java5 {
		// This library reports no consumption of a message that lacks a region.
		require.NotContains(s, properties, "MSG_REGION")
		want = map[string]bool{"Pub": true}
	}

	finder := s.finder()
	eventually(s, patience, func() error {
		records, err := finder.ByKey(traceTopic, id)
		// An entry ends in \x02, and each of its fields in \x01. The first names the step.
		steps := map[string]bool{}
		for entry := range strings.SplitSeq(strings.Join(bodies(records), ""), "\x02") {
			if step, rest, _ := strings.Cut(entry, "\x01"); strings.Contains(rest, id) {
				steps[step] = true
			}
		}
		return errors.Join(err, unless(maps.Equal(steps, want), "the trace has only %v", steps))
	})
}

// stoppedGroupReadsNewQueues has the libraries' default start policy, the end of the queue.
func stoppedGroupReadsNewQueues(s scene) {
	old := s.createTopic(1)[0]
	config := s.config("")
	config.FromFirst = false
	p := s.producer()
	p.SendTo(s, old, s.message("", "before"))
	c := s.lib.Consumer(s, driver.Push, config)
	s.awaitBodies(c, "before")
	s.awaitCommits()
	c.Close(s)

	var want []driver.Delivery
	for _, q := range s.createTopic(3) {
		for _, m := range s.numbered("meanwhile", 3) {
			want = append(want, driver.Delivery{Message: m, Receipt: p.SendTo(s, q, m)})
		}
	}
	s.receive(s.lib.Consumer(s, driver.Push, config), want)
}
