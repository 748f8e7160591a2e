package compatgrpc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// idProperty holds a message's ID in remoting.
const idProperty = "UNIQ_KEY"

// sendByRemoting is send with the Java remoting library, which compresses a body of 4 KiB or more.
func (s scene) sendByRemoting(messages ...driver.Message) (want []driver.Delivery) {
	s.Helper()
	for _, m := range messages {
		id := make([]byte, 16)
		rand.Read(id)
		m.Properties = maps.Clone(m.Properties)
		m.Properties[idProperty] = fmt.Sprintf("%X", id)
		s.server.send(s, m)
		want = append(want, driver.Delivery{Message: m, MessageID: m.Properties[idProperty], Attempt: 1})
	}
	return want
}

// fromRemoting fills in the fields that a gRPC library would.
func fromRemoting(deliveries []driver.Delivery) []driver.Delivery {
	for i, d := range deliveries {
		retries, _ := strconv.Atoi(d.Properties[driver.Reconsumed]) // only an App tells
		deliveries[i].MessageID, deliveries[i].Attempt = d.Properties[idProperty], retries+1
	}
	return deliveries
}

func (s scene) remotingConsumer(config driver.Config) *driver.Consumer {
	return inTurn(func() *driver.App { return use(s, driver.Java55).App(s, config) }).Consumer
}

func sentByRemoting(s scene) {
	want := s.sendByRemoting(s.varied()...)
	s.same(want, s.receive(s.simple(filter{}), len(want), longInvisible))
}

func readByRemoting(s scene) {
	want := s.send(s.publisher(), s.varied()...)
	s.same(want, fromRemoting(s.await(s.remotingConsumer(s.config(filter{})), len(want))))
}

func (s scene) setPopMode() {
	s.server.turn.Lock()
	defer s.server.turn.Unlock()
	eventually(s, func() error { // mqadmin's timeout is too short for a busy machine
		output := s.server.mqadmin("setConsumeMode", "-b", s.server.brokerAddr, "-t", s.name, "-g", s.name, "-m", "POP")
		if !strings.Contains(output, "success") {
			return errors.New(output)
		}
		return nil
	})
}

func (s scene) popper(f filter) *driver.Consumer {
	config := s.config(f)
	config.App.Pop = true
	return s.remotingConsumer(config)
}

// awaitPopped is await, and checks that each delivery came by POP.
func (s scene) awaitPopped(c *driver.Consumer, n int) []driver.Delivery {
	s.Helper()
	got := fromRemoting(s.await(c, n))
	for _, d := range got {
		require.Contains(s, d.Properties, "POP_CK")
	}
	return got
}

func popRetry(s scene) {
	s.setPopMode()
	want := s.sendByRemoting(append(s.varied(), s.message("fails once", driver.Failures, "1"))...)
	want = append(want, attempt(want[len(want)-1], 2))
	s.same(want, s.awaitPopped(s.popper(filter{}), len(want)))
}

func popByTags(s scene) { s.popFiltered(tagFilter) }

func popBySQL(s scene) { s.popFiltered(sqlFilter) }

func (s scene) popFiltered(f filter) {
	s.setPopMode()
	unwanted, wanted := s.filterable()
	s.sendByRemoting(unwanted...)
	want := s.sendByRemoting(wanted...)
	s.same(want, s.awaitPopped(s.popper(f), len(want)))
}

// popCrowd has more consumers than queues, and sends until each has had work.
func popCrowd(s scene) {
	s.setPopMode()
	var crowd []*driver.Consumer
	for range queues + 1 {
		crowd = append(crowd, s.popper(filter{}))
	}
	var want, got []driver.Delivery
	eventually(s, func() error {
		want = append(want, s.sendByRemoting(s.message(fmt.Sprint(len(want))))...)
		if idle := slices.IndexFunc(crowd, func(c *driver.Consumer) bool { return len(c.Arrivals()) == 0 }); idle >= 0 {
			return fmt.Errorf("consumer %d has none of %d messages", idle, len(want))
		}
		return nil
	})
	eventually(s, func() error {
		got = nil
		for _, c := range crowd {
			got = append(got, s.awaitPopped(c, 1)...)
		}
		return atLeast(len(want), got)
	})
	s.same(want, got)
}
