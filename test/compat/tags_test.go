package compat

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// sendTagged sends a message for each of several tags, and returns a filter and what passes it.
// "Aa" and "BB" have the same Java hash. The last message passes.
func sendTagged(s scene) (filter string, want []driver.Delivery) {
	wanted := []string{"Aa", "支付", "café🚢"}
	if onStock() && s.lib.Flavor == driver.Go {
		// RocketMQ trusts the client's hashes, and Go's differ from Java's outside ASCII.
		wanted = []string{"Aa", "AaAa"}
	}
	p := s.producer()
	for _, tag := range []string{"BB", "", "aa", "支", "支付", "AaAa", "cafe", "café🚢", "BB", "Aa"} {
		sent := s.send(p, s.message(tag, "tagged "+tag))
		if slices.Contains(wanted, tag) {
			want = append(want, sent...)
		}
	}
	return strings.Join(wanted, " || "), want
}

func consumerFiltersByTag(s scene, style driver.Style) {
	s.createTopic(1)
	filter, want := sendTagged(s)
	s.receive(s.consumer(style, filter), want)
}

func pullFiltersByTag(s scene) {
	queue := s.createTopic(1)[0]
	filter, want := sendTagged(s)
	r := s.reader(filter)
	require.Equal(s, describe(want), describe(s.pull(r, queue, 0, 32).Deliveries))

	if !onStock() {
		// The libraries check tags again, which hides a broker that compares hashes, as RocketMQ does.
		// A pull for one message shows it: the broker would pick the first "BB", and nothing would arrive.
		require.Equal(s, describe(want[:1]), describe(s.pull(r, queue, 0, 1).Deliveries))
	}
}
