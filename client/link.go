package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

// link keeps one connection to a broker group: to its leader if possible, and
// otherwise to any keelmq node, which relays. It leaves an open connection only
// once another has answered, so a slow leader loses nothing.
type link struct {
	session *session
	broker  string
	wanted  signal
	calls   atomic.Int32 // waiting for a connection or a reply
	heard   atomic.Bool  // a reply came since watch last looked

	mu      sync.Mutex
	conn    *remoting.Conn
	err     error         // why there is no connection
	changed chan struct{} // closed and replaced when conn or err changes
}

// channel is a connection that has been greeted.
type channel struct {
	*remoting.Conn
	addr string
}

// try sends request once, and waits up to timeout for the reply. sent is false
// if the request cannot have reached a broker.
func (l *link) try(ctx context.Context, request *remoting.Command, timeout time.Duration) (reply *remoting.Command, sent bool, err error) {
	l.calls.Add(1)
	defer l.calls.Add(-1)
	conn, err := l.await(ctx)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if reply, err = conn.Call(ctx, l.session.client.signer.Sign(request)); err != nil {
		return nil, true, err
	}
	l.heard.Store(true)
	if notNow(reply.Code) {
		l.session.client.names.stale.raise()
	}
	return reply, true, nil
}

// tryApart sends request once, on a connection of its own. The link's connection is closed
// as soon as another node leads, which can be before the reply to a change of leader has come.
func (l *link) tryApart(ctx context.Context, request *remoting.Command) (*remoting.Command, error) {
	if err := l.connected(ctx); err != nil {
		return nil, err
	}
	apart, err := l.connect("")
	if err != nil {
		return nil, err
	}
	defer apart.Close()
	return apart.Call(ctx, l.session.client.signer.Sign(request))
}

// connected waits until there is a connection.
func (l *link) connected(ctx context.Context) error {
	l.calls.Add(1)
	defer l.calls.Add(-1)
	_, err := l.await(ctx)
	return err
}

// reach is connected within the client's timeout.
func (l *link) reach(ctx context.Context) error {
	if conn, _, _ := l.state(); conn != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.session.client.timeout)
	defer cancel()
	if err := l.connected(ctx); err != nil {
		return gaveUp(ctx, err)
	}
	return nil
}

func (l *link) state() (conn *remoting.Conn, changed <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil && !isDone(l.conn.Done()) {
		conn = l.conn
	}
	return conn, l.changed, l.err
}

func (l *link) publish(conn *remoting.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn, l.err = conn, err
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *link) await(ctx context.Context) (*remoting.Conn, error) {
	for {
		conn, changed, err := l.state()
		if conn != nil && ctx.Err() == nil {
			return conn, nil
		}
		l.wanted.raise()
		select {
		case <-changed:
		case <-l.session.tasks.ctx.Done():
			return nil, ErrClosed
		case <-ctx.Done():
			if err == nil {
				err = ctx.Err()
			}
			return nil, err
		}
	}
}

func (l *link) run() {
	ctx, c := l.session.tasks.ctx, l.session.client
	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		next, err := l.connect("")
		if err != nil {
			l.publish(nil, fmt.Errorf("broker group %s: %w", l.broker, err))
		}
		for next != nil {
			l.publish(next.Conn, nil)
			l.session.reconnected()
			next = l.watch(next)
		}
		c.names.stale.raise()
		if err == nil && time.Since(began) > c.idle {
			failures = 0
			continue
		}
		sleep(ctx, backoff(failures))
		failures++
		if l.calls.Load() == 0 {
			select {
			case <-l.wanted:
			case <-time.After(c.refresh):
			case <-ctx.Done():
			}
		}
	}
}

// connect tries the group's addresses: the leader's first, and suspect last.
func (l *link) connect(suspect string) (*channel, error) {
	c := l.session.client
	byID, _ := c.names.locate(l.broker)
	var addrs []string
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		addrs = append(addrs, byID[id])
	}
	if i := slices.Index(addrs, suspect); i >= 0 {
		addrs = append(slices.Delete(addrs, i, i+1), suspect)
	}
	ctx, cancel := context.WithTimeout(l.session.tasks.ctx, c.timeout)
	defer cancel()
	return firstOf(ctx, addrs, c.idle, func(ctx context.Context, addr string) (*channel, error) {
		return l.greet(ctx, addr, addr == byID[remoting.MasterID], attemptTimeout)
	}, func(second *channel) { second.Close() })
}

func (l *link) greet(ctx context.Context, addr string, leads bool, timeout time.Duration) (*channel, error) {
	s := l.session
	ctx, cancel := context.WithTimeout(ctx, max(timeout, s.client.idle))
	defer cancel()
	conn, err := s.client.open(ctx, s.tasks, addr, s.serve)
	if err != nil {
		return nil, err
	}
	var reply *remoting.Command
	if !leads {
		// A RocketMQ slave does not relay: it would grant locks and take offsets of its own.
		reply, err = conn.Call(ctx, s.client.signer.Sign(remoting.NewCommand(remoting.GetStatus)))
		if err == nil && reply.Code == remoting.CodeNotSupported {
			err = errors.New("only a slave is up")
		}
	}
	if err == nil {
		reply, err = conn.Call(ctx, s.client.signer.Sign(s.hello))
	}
	if err == nil && (notNow(reply.Code) || reply.Code == remoting.SystemError) {
		err = replyError(reply)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &channel{conn, addr}, nil
}

// watch returns a better channel than current, or nil once current has closed.
func (l *link) watch(current *channel) *channel {
	const (
		// stalledTicks of silence make the link try other nodes even though the
		// route is unchanged: the path to the leader may be what is broken.
		stalledTicks = 30
		moveTimeout  = time.Second
	)
	s, c := l.session, l.session.client
	ticker, keepAlive := time.NewTicker(c.idle/3), time.NewTicker(c.refresh)
	defer ticker.Stop()
	defer keepAlive.Stop()
	probe := func(request *remoting.Command) {
		_, _ = current.Go(c.signer.Sign(request), func(*remoting.Command, error) { l.heard.Store(true) }) // Done reports a failure
	}
	var silentTicks int
	var refused string // a leader's address that failed at refusedAt
	var refusedAt time.Time
	for {
		addrs, moved := c.names.locate(l.broker)
		leader := addrs[remoting.MasterID]
		if leader != "" && leader != current.addr && (leader != refused || time.Since(refusedAt) > moveTimeout) {
			if next, err := l.greet(s.tasks.ctx, leader, true, moveTimeout); err == nil {
				return next
			}
			refused, refusedAt = leader, time.Now()
			c.names.stale.raise()
		}
		select {
		case <-current.Done():
			return nil
		case <-moved:
		case <-keepAlive.C:
			probe(s.hello)
		case <-ticker.C:
			silentTicks++
			switch {
			case l.heard.Swap(false) || l.calls.Load() == 0:
				silentTicks = 0
			case silentTicks == 1:
				probe(ping()) // held pulls are silent too
			case silentTicks%stalledTicks == 0:
				if next, err := l.connect(current.addr); err == nil {
					return next
				}
			default:
				c.names.stale.raise()
			}
		}
	}
}
