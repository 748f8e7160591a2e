package node

import (
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/internal/repair"
	"github.com/keelmq/keelmq/raftlog"
)

// openGroup takes part in the Raft group, over the peer port and with repair.
func (n *Node) openGroup() (err error) {
	opts := &n.opts
	if opts.PeerListener != nil {
		n.peerPort = peer.NewPort(peer.Options{Listener: opts.PeerListener, Key: n.transport.key, Logger: opts.Logger})
	}
	n.repairer = repair.New(repair.Options{Peers: len(opts.Peers), ScrubInterval: opts.ScrubInterval, Logger: opts.Logger})
	n.group, err = raftlog.Open(raftlog.Options{
		Name: opts.ID, Dir: opts.DataDir, FS: opts.FS, Peers: opts.Peers, Port: n.peerPort,
		Label: opts.ClusterName + "/" + opts.BrokerName, BrokerAddr: opts.Advertise, GRPCAddr: n.advertisedGRPC(),
		LeaderIdle: opts.LeaderIdle, DiskStall: opts.DiskStall, DiskTimeout: opts.DiskTimeout,
		SegmentSize: opts.SegmentSize, Clock: opts.Clock, Logger: opts.Logger,
		OpenReplica: func(m raftlog.Member, o fsm.Options) (*fsm.Replica, error) { return n.repairer.Open(m, o) },
		// Whoever creates a topic or an account must find it on any node, without waiting for messages.
		CatchUpTo: (*fsm.Replica).LastRouteChange,
	})
	if err != nil && n.peerPort != nil {
		n.peerPort.Close()
	}
	return err
}

// closePeerPortWhenDone makes a node that a fault has stopped look dead to its peers.
func (n *Node) closePeerPortWhenDone() {
	<-n.Done()
	if n.peerPort != nil {
		n.peerPort.Close()
	}
}
