package compat

import (
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

func createAndDeleteTopic(s scene) {
	addr := s.cluster.BrokerAddr()
	admin := s.lib.Admin(s, s.nameServers)
	awaitListed := func(want bool) {
		eventually(s, patience, func() error {
			return unless(slices.Contains(admin.Topics(s), s.topic) == want, "listed: %t", !want)
		})
	}
	create := func(n int) []driver.Queue {
		admin.CreateTopic(s, addr, s.topic, n)
		return awaitQueues(s, s.lib.Flavor, s.nameServers, s.topic, n)
	}

	create(2)
	awaitListed(true)
	added := create(3)[2]
	p := s.producer()
	require.Zero(s, p.SendTo(s, added, s.message("", "old")).Offset)
	p.Close(s)

	admin.DeleteTopic(s, addr, s.topic)
	awaitListed(false)
	eventually(s, patience, func() error {
		_, err := admin.Queues(s.topic)
		return unless(err != nil, "the deleted topic has a route")
	})

	// The name is free again, and the old messages are gone.
	create(3)
	m := s.message("", "new")
	want := []driver.Delivery{{Message: m, Receipt: s.producer().SendTo(s, added, m)}}
	s.receive(s.consumer(driver.Push, ""), want)
}
