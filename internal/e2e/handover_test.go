package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/node"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

// startWithSlowDisk runs three nodes in this process, and returns the leader, its disk and a follower.
func startWithSlowDisk(t *testing.T) (leader *node.Node, disk *faultfs.FS, follower *node.Node) {
	ports, err := procs.Reserve(3)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	peers := map[string]string{"n0": ports.Addr(0), "n1": ports.Addr(1), "n2": ports.Addr(2)}
	disks := map[*node.Node]*faultfs.FS{}
	for name := range peers {
		o, fsys := node.DefaultOptions(), faultfs.New()
		o.ID, o.Peers, o.DataDir, o.FS = name, peers, t.TempDir(), fsys
		o.BrokerAddr, o.NamesrvAddr, o.HTTPAddr = "127.0.0.1:0", "127.0.0.1:0", "127.0.0.1:0"
		o.LeaderIdle, o.DiskStall, o.Drain, o.SegmentSize = 3*time.Second, 10*time.Second, 0, 4<<20
		n, err := node.Start(o)
		require.NoError(t, err)
		t.Cleanup(func() {
			fsys.Set(faultfs.Faults{})
			_ = n.Close()
		})
		disks[n] = fsys
	}
	for n := range disks {
		require.NoError(t, n.WaitReady(t.Context()))
		if n.Status().Role == RoleLeader {
			leader = n
		} else {
			follower = n
		}
	}
	return leader, disks[leader], follower
}

func TestHandoverFromASlowDiskLeavesNoOutcomeUnknown(t *testing.T) {
	t.Parallel()
	for name, handOver := range map[string]func(leader *node.Node, admin *peer){
		"transfer": func(_ *node.Node, admin *peer) { admin.must(NewCommand(TransferLeader)) },
		"shutdown": func(leader *node.Node, _ *peer) { go func() { _ = leader.Shutdown(context.Background()) }() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, disk, follower := startWithSlowDisk(t)
			direct, relayed, admin := dial(t, leader.BrokerAddr()), dial(t, follower.BrokerAddr()), dial(t, follower.BrokerAddr())
			direct.must(createTopic("t", 1))
			relayed.must(send("t", "first"))

			// Longer than a relaying node waits for a leader that has stepped down.
			disk.Set(faultfs.Faults{On: faultfs.Sync, Delay: 2800 * time.Millisecond})
			before := leader.Status()
			replies := []<-chan *Command{relayed.later(send("t", "in flight"))}
			eventually(t, "it is in the log", func() bool { return leader.Status().LastIndex > before.LastIndex })
			for i := range 3 {
				replies = append(replies, direct.later(send("t", fmt.Sprint("direct ", i))), relayed.later(send("t", fmt.Sprint("relayed ", i))))
			}
			handOver(leader, admin)

			stored := 1
			for _, reply := range replies {
				got := <-reply
				require.Contains(t, []Code{Success, ServiceNotAvailable}, got.Code, got.Remark)
				if got.Code == Success {
					stored++
				}
			}
			eventually(t, "another node leads", func() bool { return follower.Status().Term > before.Term && follower.Ready() })
			require.Len(t, admin.readAll("t"), stored)
		})
	}
}
