package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// nameServers asks whichever name server answers, and keeps the addresses of
// each broker group.
type nameServers struct {
	client *Client
	addrs  []string
	first  atomic.Int32 // index of the server to ask first
	stale  signal

	mu      sync.Mutex
	conns   map[string]*remoting.Conn
	brokers map[string]map[int64]string
	moved   chan struct{} // closed and replaced when brokers changes
}

func splitAddrs(list string) ([]string, error) {
	addrs := strings.FieldsFunc(list, func(r rune) bool { return r == ';' || r == ',' || unicode.IsSpace(r) })
	if len(addrs) == 0 {
		return nil, invalid("no name server address is given")
	}
	for _, addr := range addrs {
		_, port, err := net.SplitHostPort(addr)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return nil, invalid("name server address %q is not host:port, such as 127.0.0.1:9876", addr)
		}
	}
	return addrs, nil
}

func newNameServers(c *Client, addrs []string) *nameServers {
	return &nameServers{
		client: c, addrs: addrs, stale: newSignal(), moved: make(chan struct{}),
		conns: map[string]*remoting.Conn{}, brokers: map[string]map[int64]string{},
	}
}

func (n *nameServers) reach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, n.client.timeout)
	defer cancel()
	if _, err := firstOf(ctx, n.addrs, n.client.idle/3, n.conn, func(*remoting.Conn) {}); err != nil {
		return fmt.Errorf("%w: no name server at %s: %w", ErrUnavailable, strings.Join(n.addrs, ", "), err)
	}
	return nil
}

func (n *nameServers) conn(ctx context.Context, addr string) (*remoting.Conn, error) {
	n.mu.Lock()
	old := n.conns[addr]
	n.mu.Unlock()
	if old != nil && !isDone(old.Done()) {
		return old, nil
	}
	conn, err := n.client.open(ctx, n.client.tasks, addr, refuse)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conns[addr] == old {
		n.conns[addr] = conn
	} else {
		conn.Close()
	}
	return n.conns[addr], nil
}

// askOne makes one try at one name server.
func (n *nameServers) askOne(ctx context.Context, addr string, request *remoting.Command) (*remoting.Command, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	conn, err := n.conn(ctx, addr)
	if err != nil {
		return nil, err
	}
	reply, err := conn.Call(ctx, n.client.signer.Sign(request))
	switch {
	case errors.Is(err, remoting.ErrClosed):
		return nil, fmt.Errorf("name server %s hung up, as a node does that has no leader or enforces TLS", addr)
	case err != nil:
		conn.Close() // it may be dead without our knowing
		return nil, err
	case notNow(reply.Code):
		return nil, replyError(reply)
	}
	return reply, nil
}

// askAny makes one try at each name server until one answers.
func (n *nameServers) askAny(ctx context.Context, first int, request *remoting.Command) (*remoting.Command, error) {
	if n.client.tasks.ctx.Err() != nil {
		return nil, ErrClosed
	}
	order := slices.Concat(n.addrs[first:], n.addrs[:first])
	return firstOf(ctx, order, n.client.idle/3, func(ctx context.Context, addr string) (*remoting.Command, error) {
		reply, err := n.askOne(ctx, addr, request)
		if err == nil {
			n.first.Store(int32(slices.Index(n.addrs, addr)))
		}
		return reply, err
	}, func(*remoting.Command) {})
}

func (n *nameServers) call(ctx context.Context, request *remoting.Command) (*remoting.Command, error) {
	return n.client.retry(ctx, func(ctx context.Context) (*remoting.Command, error) {
		return n.askAny(ctx, int(n.first.Load()), request)
	})
}

func routeRequest(topic string) *remoting.Command {
	return remoting.NewCommand(remoting.GetRoute, remoting.RouteHeader{Topic: topic}.Fields()...)
}

func (n *nameServers) route(ctx context.Context, topic string) (remoting.Route, error) {
	route, err := decode[remoting.Route](n.call(ctx, routeRequest(topic)))
	if errors.Is(err, ErrTopicNotFound) {
		return route, fmt.Errorf("%w: %s", ErrTopicNotFound, topic)
	}
	n.learn(route.Brokers)
	return route, err
}

// cluster returns every broker group, ordered by name.
func (n *nameServers) cluster(ctx context.Context) ([]remoting.BrokerData, error) {
	return n.learnCluster(n.call(ctx, remoting.NewCommand(remoting.GetClusterInfo)))
}

func (n *nameServers) learnCluster(reply *remoting.Command, err error) ([]remoting.BrokerData, error) {
	info, err := decode[remoting.ClusterInfo](reply, err)
	brokers := slices.SortedFunc(maps.Values(info.Brokers), func(a, b remoting.BrokerData) int {
		return strings.Compare(a.Name, b.Name)
	})
	n.learn(brokers)
	return brokers, err
}

func (n *nameServers) learn(brokers []remoting.BrokerData) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, broker := range brokers {
		if len(broker.Addrs) > 0 && !maps.Equal(n.brokers[broker.Name], broker.Addrs) {
			n.brokers[broker.Name] = maps.Clone(broker.Addrs)
			close(n.moved)
			n.moved = make(chan struct{})
		}
	}
}

// locate returns a group's addresses by broker ID, which the caller must not
// change, and a channel that is closed when they may be out of date.
func (n *nameServers) locate(broker string) (addrs map[int64]string, moved <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.brokers[broker], n.moved
}

// followBrokers reads the brokers' addresses regularly, and at once when a link
// has doubts. It asks the servers in turn: one that is cut off from its peers
// may still name itself as the leader.
func (n *nameServers) followBrokers() {
	const minGap = 10 * time.Millisecond
	ctx := n.client.tasks.ctx
	for turn := 0; sleep(ctx, minGap); turn = (turn + 1) % len(n.addrs) {
		select {
		case <-n.stale:
		case <-time.After(n.client.refresh):
		case <-ctx.Done():
			return
		}
		// On a failure the old addresses stay, and the link asks again.
		round, cancel := context.WithTimeout(ctx, n.client.idle+time.Second)
		if reply, err := n.askAny(round, turn, remoting.NewCommand(remoting.GetClusterInfo)); err == nil {
			_, _ = n.learnCluster(reply, replyError(reply))
		}
		cancel()
	}
}

// queuesOf lists the queues of a route that have the permission perm, in the
// order that all clients agree on.
func queuesOf(topic string, route remoting.Route, perm int32) []Queue {
	var queues []Queue
	for _, share := range route.Queues {
		count := share.ReadQueues
		if perm == message.PermWrite {
			count = share.WriteQueues
		}
		for id := int32(0); id < count && share.Perm&perm != 0; id++ {
			queues = append(queues, Queue{Topic: topic, BrokerName: share.BrokerName, QueueID: id})
		}
	}
	slices.SortFunc(queues, Queue.Compare)
	return queues
}
