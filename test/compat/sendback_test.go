package compat

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/keelmqtest"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/test/driver"
)

// outage keeps a cluster from storing anything for a while.
type outage func(t *testing.T, c *keelmqtest.Cluster, disks map[string]*faultfs.FS)

func noMajority(t *testing.T, c *keelmqtest.Cluster, disks map[string]*faultfs.FS) {
	leader, err := c.Leader(t.Context())
	require.NoError(t, err)
	var followers []string
	for name := range disks {
		if name != leader {
			require.NoError(t, c.Kill(name))
			followers = append(followers, name)
		}
	}
	time.Sleep(5 * time.Second)
	require.NoError(t, c.Restart(t.Context(), followers...))
}

// noNode loses the send-backs before any node has seen them.
func noNode(t *testing.T, c *keelmqtest.Cluster, disks map[string]*faultfs.FS) {
	for name := range disks {
		require.NoError(t, c.Kill(name))
	}
	time.Sleep(5 * time.Second)
	require.NoError(t, c.Restart(t.Context(), slices.Collect(maps.Keys(disks))...))
}

func fullDisks(_ *testing.T, _ *keelmqtest.Cluster, disks map[string]*faultfs.FS) {
	for _, disk := range disks {
		disk.Set(faultfs.Faults{Free: new(int64)})
		defer disk.Set(faultfs.Faults{})
	}
	time.Sleep(3 * time.Second)
}

// TestFailedMessagesOutliveAnOutage uses the libraries that misread a failed send-back.
func TestFailedMessagesOutliveAnOutage(t *testing.T) {
	if onStock() {
		t.Skip("it needs keelmq's simulated disks")
	}
	t.Parallel()
	for _, f := range []driver.Flavor{driver.Go212, driver.Cpp} {
		for name, suffer := range map[string]outage{"no majority": noMajority, "full disks": fullDisks, "no node": noNode} {
			t.Run(f.Name+"/"+name, func(t *testing.T) {
				t.Parallel()
				failDuring(t, f, suffer)
			})
		}
	}
}

func failDuring(t *testing.T, f driver.Flavor, suffer outage) {
	awaitSpareCPU()
	disks, brokerAddr := map[string]*faultfs.FS{}, ""
	c := keelmqtest.StartCluster(t, func(o *node.Options) {
		disks[o.ID], brokerAddr = faultfs.New(), o.BrokerAddr
		o.FS, o.LeaderIdle, o.DelayLevels = disks[o.ID], 400*time.Millisecond, []time.Duration{time.Second}
	})
	s := scene{T: t, nameServers: strings.Split(c.NameServers(), ";"), lib: use(t, f), topic: uniqueName(t), group: uniqueName(t)}
	createTopic(s, s.nameServers, s.topic, 1, brokerAddr)
	a := s.app(driver.AppConfig{})
	// With so short a LeaderIdle, the work of starting the clients can cause an election.
	ready := s.message("", "ready")
	s.sendUntilAcknowledged(a.Producer, ready)
	s.awaitAmong(a.Consumer, []driver.Message{ready})

	var sent []string
	for _, m := range s.numbered("failed", 10) {
		s.send(a.Producer, s.marked(string(m.Body), driver.Failures, "1", driver.Pause, "2000"))
		sent = append(sent, string(m.Body))
	}
	arrivedAll := func(times int) func() error {
		return func() error {
			counts := map[string]int{}
			for _, body := range bodies(deliveries(a.Consumer)) {
				counts[body]++
			}
			missing := slices.DeleteFunc(slices.Clone(sent), func(body string) bool { return counts[body] >= times })
			return unless(len(missing) == 0, "%q have not arrived %d times", missing, times)
		}
	}
	eventually(t, pollPatience, arrivedAll(1))
	suffer(t, c, disks)
	eventually(t, pollPatience, arrivedAll(2))
}
