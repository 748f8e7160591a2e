package housekeeping

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
)

type closable struct{ closed bool }

func (c *closable) Close() { c.closed = true }

// scanFor scans a producer and a filter server, each on its own connection, that say nothing.
func scanFor(duration time.Duration, proof error) (counted []Role, producer, filterServer closable) {
	clients := NewClients[*closable](ClientOptions{
		Interval: 10 * time.Second, Expiry: 2 * time.Minute, Logger: hclog.NewNullLogger(),
		Evict:   func(choose func() []Client) error { choose(); return nil },
		Barrier: func() error { return proof },
		Evicted: func(role Role) { counted = append(counted, role) },
	})
	clients.Members.Touch(Client{Role: Producer, Group: "g", ID: "p"}, &producer)
	clients.FilterServers.Touch(Client{Role: FilterServer, ID: "127.0.0.1:1"}, &filterServer)
	ctx, cancel := context.WithTimeout(context.Background(), duration)
	defer cancel()
	clients.Run(ctx)
	return counted, producer, filterServer
}

func TestEachRoleExpiresInItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counted, producer, filterServer := scanFor(125*time.Second, nil)
		require.Equal(t, []Role{FilterServer}, counted)
		require.True(t, filterServer.closed)
		require.False(t, producer.closed)

		counted, producer, _ = scanFor(135*time.Second, nil)
		require.Equal(t, []Role{FilterServer, Producer}, counted)
		require.True(t, producer.closed)
	})
}

func TestADeposedLeaderDisconnectsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counted, producer, filterServer := scanFor(time.Hour, errors.New("deposed"))
		require.Empty(t, counted)
		require.False(t, producer.closed || filterServer.closed)
	})
}
