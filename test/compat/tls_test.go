package compat

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// TestTLS has each official client sign its requests and send them over TLS, with the certificates of keelmq init.
func TestTLS(t *testing.T) {
	t.Parallel()
	keys, admin := procstest.NewKeys(t), acl.Credentials{AccessKey: "keelmq-admin", SecretKey: acl.NewSecret()}
	for mode, size := range map[string]int{"enforcing": 3, "permissive": 1} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			flags := slices.Concat(keys.PeerFlags, keys.ClientFlags, []string{"--tls-mode", mode, "--leader-idle", "5s"})
			group := procstest.Start(t, procs.Options{Size: size, Admin: admin, Flags: flags})
			config := func(name string, overTLS bool) driver.Config {
				return driver.Config{
					NameServers: []string{group.Nodes[0].NamesrvAddr}, Topic: name, Group: name, FromFirst: true, SendTimeoutMillis: 30_000,
					AccessKey: admin.AccessKey, SecretKey: string(admin.SecretKey), TLS: overTLS,
				}
			}
			for i, flavor := range driver.OverTLS {
				t.Run(flavor.Name, func(t *testing.T) {
					t.Parallel()
					awaitSpareCPU()
					s := scene{T: t, lib: use(t, flavor), topic: uniqueName(t), group: uniqueName(t)}
					secured := config(s.topic, true)
					awaitRoute := func(a *driver.Admin, topic string) {
						eventually(t, patience, func() error {
							_, err := a.Queues(topic)
							return err
						})
					}
					// A JVM's first handshake loads so many classes that it can time out.
					creator := use(t, driver.Java4).AdminWith(t, secured)
					awaitRoute(creator, "TBW102")
					// In a group, at least two of the three requests go through a relay.
					creator.CreateTopic(t, group.Nodes[i%size].BrokerAddr, s.topic, 1)
					awaitRoute(creator, s.topic)
					if flavor == driver.Java5 {
						awaitRoute(s.lib.AdminWith(t, secured), s.topic)
					}
					want := s.send(s.lib.Producer(t, secured), s.message("", "small"), s.message("", noise(1<<20)))

					plain := s.lib
					if flavor == driver.GoTLS {
						plain = use(t, driver.Go)
					}
					m := s.message("", "plain")
					if receipt, err := plain.Producer(t, config(s.topic, false)).Try(driver.Sync, m); mode == "enforcing" {
						require.Error(t, err)
					} else {
						require.NoError(t, err)
						want = append(want, driver.Delivery{Message: m, Receipt: receipt})
					}
					s.receive(s.lib.Consumer(t, driver.Push, secured), want)
				})
			}
		})
	}
}
