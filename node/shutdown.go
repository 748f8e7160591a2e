package node

import (
	"context"
	"errors"
	"time"

	"github.com/keelmq/keelmq/raftlog"
)

// Shutdown stops the node without its clients noticing. It hands the leadership
// over, leaves the routes, and relays until its clients have gone, Drain has
// passed or ctx ends. Then it answers what it has taken on, and closes.
func (n *Node) Shutdown(ctx context.Context) error {
	n.draining.Store(true)
	n.group.Drain()
	n.namesrvPort.Close()
	n.names.Dismiss()
	staying := n.handOver()
	n.withdraw()

	// Clients of a group that has nobody else have nowhere to go.
	if staying {
		ctx, cancel := context.WithTimeout(ctx, n.opts.Drain)
		defer cancel()
		n.drain(ctx)
	}
	n.brokerPort.Close()
	n.vip.close()
	n.grpc.Drain()
	n.brokers.Dismiss()
	n.brokers.RefuseNew()
	select {
	case <-n.brokers.Empty():
	case <-time.After(2 * raftlog.Patience):
	}
	return n.Close()
}

// handOver reports whether another member leads, or may yet.
func (n *Node) handOver() bool {
	for range 3 {
		lead := n.group.View().Leadership
		if lead == nil {
			return !n.group.Alone()
		}
		_, err := lead.Transfer("")
		if err == nil || errors.Is(err, raftlog.ErrNoSuccessor) {
			return !n.group.Alone()
		}
		n.opts.Logger.Warn("could not hand the leadership over", "error", err)
		ctx, cancel := context.WithTimeout(context.Background(), raftlog.Patience)
		_, _ = n.group.Await(ctx, func(v *raftlog.View) bool { return v.Leadership != nil || v.Leader != "" && v.Leader != n.opts.ID })
		cancel()
	}
	return true
}

func (n *Node) drain(ctx context.Context) {
	empty := n.brokers.Empty()
	select {
	case <-empty:
		return
	default:
	}
	if ctx.Err() == nil {
		n.opts.Logger.Info("relaying until the clients have moved; signal again to stop now", "at most", n.opts.Drain)
	}
	for ctx.Err() == nil {
		select {
		case <-empty:
			return
		case <-n.Done():
			return
		case <-ctx.Done():
		case <-time.After(n.opts.LeaderIdle):
			n.handOver() // it may have been elected meanwhile, or have found no successor before
		}
	}
}
