package compat

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// vipFlavors use the VIP channel: the first by default, and the second when it is told to.
var vipFlavors = []driver.Flavor{driver.Java44, driver.Java5}

func (s scene) vipProducer() *driver.Producer {
	s.Helper()
	config := s.config("")
	config.VIP = s.lib.Flavor != driver.Java44
	return s.lib.Producer(s, config)
}

// sendUntilAcknowledged repeats a send that has failed, so the message may be stored more than once.
func (s scene) sendUntilAcknowledged(p *driver.Producer, m driver.Message) {
	s.Helper()
	eventually(s, patience, func() error {
		_, err := p.Try(driver.Sync, m)
		return err
	})
}

func TestVIPChannelBehindBalancer(t *testing.T) {
	t.Parallel()
	b := startBalanced(t)
	leader := procstest.Leader(t, b.Group)
	b.steer(t, slices.DeleteFunc(slices.Clone(b.Nodes), func(n *procs.Node) bool { return n == leader })...)
	s := newScene(t, b, driver.Go)
	queue := s.createTopic(1)[0]
	producers := map[string]*driver.Producer{}
	for _, f := range vipFlavors {
		producers[f.Name] = s.with(f).vipProducer()
		s.sendUntilAcknowledged(producers[f.Name], s.message("", f.Name+" before"))
	}

	leader.Kill()
	s.nameServers = awaitLeaderKnown(t, b.keelmq)
	for name, p := range producers {
		s.sendUntilAcknowledged(p, s.message("", name+" after"))
	}
	require.Subset(t, bodies(s.readQueue(s.reader(""), queue)), []string{"java44 before", "java44 after", "java5 before", "java5 after"})
}

// This shows that the other tests of these clients do go through the VIP port.
func TestVIPClientsFailWithoutTheChannel(t *testing.T) {
	t.Parallel()
	k := newKeelmq(t, 1, "--vip-addr", "off")
	k.Start(t)
	s := newScene(t, k, driver.Go)
	s.createTopic(1)
	vipPort := strconv.Itoa(int(netip.MustParseAddrPort(k.Nodes[0].VIPAddr).Port()))
	for _, f := range vipFlavors {
		p := s.with(f).vipProducer()
		eventually(t, patience, func() error { // a JVM's first request can time out
			_, err := p.Try(driver.Sync, s.message("", "m"))
			require.Error(t, err)
			return unless(strings.Contains(err.Error(), ":"+vipPort), "the send failed with %v", err)
		})
	}
}
