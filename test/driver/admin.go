package driver

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Admin is a library's admin client.
type Admin struct{ client }

// Admin starts an admin client.
func (d *Driver) Admin(t testing.TB, nameServers []string) *Admin {
	t.Helper()
	return d.AdminWith(t, Config{NameServers: nameServers})
}

// AdminWith starts an admin client that has credentials or TLS.
func (d *Driver) AdminWith(t testing.TB, config Config) *Admin {
	t.Helper()
	return &Admin{d.open(t, "admin", config, nil)}
}

// CreateTopic creates a topic on the broker at addr, or changes its number of queues.
func (a *Admin) CreateTopic(t testing.TB, addr, topic string, queues int) {
	t.Helper()
	require.NoError(t, a.TryCreateTopic(addr, topic, queues))
}

// TryCreateTopic is CreateTopic for a request that may be refused.
func (a *Admin) TryCreateTopic(addr, topic string, queues int) error {
	_, err := a.call(Request{Op: "createTopic", Addr: addr, Topic: topic, Count: queues})
	return err
}

// DeleteTopic deletes a topic from the broker at addr and from the name servers.
func (a *Admin) DeleteTopic(t testing.TB, addr, topic string) {
	t.Helper()
	a.must(t, Request{Op: "deleteTopic", Addr: addr, Topic: topic})
}

// Topics lists the topics that a name server knows.
func (a *Admin) Topics(t testing.TB) []string {
	t.Helper()
	return a.must(t, Request{Op: "topics"}).Topics
}

// Queues asks a name server for the topic's writable queues, and sorts them.
func (a *Admin) Queues(topic string) ([]Queue, error) {
	reply, err := a.call(Request{Op: "queues", Topic: topic})
	slices.SortFunc(reply.Queues, compareQueues)
	return reply.Queues, err
}

// Progress returns a group's offsets in a topic, without joining the group. Java only.
func (a *Admin) Progress(group, topic string) ([]QueueProgress, error) {
	reply, err := a.call(Request{Op: "progress", Group: group, Topic: topic})
	return reply.Progress, err
}
