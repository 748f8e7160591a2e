package admission

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/message"
)

const (
	// leastSpareFiles are kept for the store, the peers, HTTP and refusals, or an
	// eighth of all if that is more.
	leastSpareFiles = 512
	// minIdle is when RocketMQ closes an idle connection.
	minIdle = 120 * time.Second
	// maxRefusing is how many connections beyond the limit are told why at one time.
	maxRefusing = 64
)

// Cause is why a connection was closed or refused.
type Cause string

// The values of the metric's label.
const (
	CauseIdle      Cause = "idle"
	CauseSlowFrame Cause = "slow_frame"
	CauseUnread    Cause = "unread_replies"
	CauseMalformed Cause = "malformed"
	CauseTooMany   Cause = "too_many"
)

// timeouts is how long a connection may do nothing.
type timeouts struct {
	// idle is how long a client's connection may carry nothing, and frame how long
	// a frame may take to arrive once it has begun.
	idle, frame time.Duration
	// stall is how long a connection may hold memory, without using it, that others wait for.
	stall time.Duration
}

// Connections bounds the number and the memory of all of a node's connections, on all
// ports. When memory runs short, large frames wait in the fair queue, each connection's
// replies wait for its earlier ones, and the connections that have stalled for longest are closed.
type Connections struct {
	// Relayed counts the requests that wait for a leader, or for its reply.
	Relayed *Budget
	// Warnings thins out the log lines that any connection can cause.
	Warnings rate.Sometimes

	timeouts timeouts
	// With one queue, two nodes that relay to each other through a change of leader
	// could each fill it with requests that wait for the other.
	clients, peers fairQueue
	unsent         *Budget
	// opened counts the memory that connections take by being open.
	opened  *Budget
	overall *overallCap
	// limit counts the channels between nodes too, so a relayed client takes two
	// on its own node and one on the leader.
	limit    int
	bound    string // what limit follows from
	refusing *semaphore.Weighted
	logger   hclog.Logger
	closed   *prometheus.CounterVec

	mu     sync.Mutex
	meters map[*Meter]struct{}
}

// NewConnections fits the limits to the plan and to the open files that the process may
// have. No connection is closed as idle before clientExpiry. The caller must call Run.
func NewConnections(plan Plan, files int, clientExpiry time.Duration, logger hclog.Logger) *Connections {
	c := &Connections{
		Relayed:  NewBudget(plan.Relayed),
		Warnings: rate.Sometimes{First: 20, Interval: time.Second},
		timeouts: timeouts{idle: max(minIdle, clientExpiry), frame: time.Minute, stall: 300 * time.Millisecond},
		clients:  fairQueue{limit: int(plan.Frames)}, peers: fairQueue{limit: int(plan.Frames)}, unsent: NewBudget(plan.Frames),
		opened: NewBudget(plan.Memory),
		limit:  plan.Connections, bound: "memory", refusing: semaphore.NewWeighted(maxRefusing),
		logger: logger, meters: map[*Meter]struct{}{},
		closed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "keelmq_connections_closed_total", Help: "Connections that this node closed or refused at a limit.",
		}, []string{"cause"}),
	}
	c.overall = newOverallCap(plan, c.opened)
	c.overall.add(part{&c.clients, plan.Frames, 1}, part{&c.peers, plan.Frames, 1}, part{c.unsent, plan.Frames, 1}, part{c.Relayed, plan.Relayed, 2})
	if byFiles := files - min(max(leastSpareFiles, files/8), files/2); byFiles < c.limit {
		c.limit, c.bound = byFiles, "limit of open files"
	}
	for _, cause := range []Cause{CauseIdle, CauseSlowFrame, CauseUnread, CauseMalformed, CauseTooMany} {
		c.closed.WithLabelValues(string(cause))
	}
	return c
}

// Govern puts a node's Requests under the same overall cap as its connections.
func (c *Connections) Govern(r *Requests) { c.overall.add(part{r.waiting, r.waiting.limit.Load(), 1}) }

// Client returns the Meter of a client's connection over a socket.
func (c *Connections) Client(socket net.Conn, conn Conn) *Meter {
	return c.open(socket, conn, &c.clients)
}

// Peer returns that of a channel between nodes, which may be idle for ever.
func (c *Connections) Peer(socket net.Conn, conn Conn) *Meter { return c.open(socket, conn, &c.peers) }

func (c *Connections) open(socket net.Conn, conn Conn, frames *fairQueue) *Meter {
	m := &Meter{node: c, socket: socket, conn: conn, frames: frames}
	m.charge(connectionMemory)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.meters[m] = struct{}{}
	return m
}

func (c *Connections) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.meters)
}

// AcceptsClient leaves the last sixteenth to the channels of clients that are in already.
func (c *Connections) AcceptsClient() bool {
	return c.count() < c.limit-c.limit/16 && !c.opened.Exceeded()
}

// AcceptsPeer reports whether there may be another channel between nodes.
func (c *Connections) AcceptsPeer() bool { return c.count() < c.limit && !c.opened.Exceeded() }

// Refuse notes a connection that is not accepted, and returns the reason. If told is
// nil, too many others are being told theirs. Otherwise the caller must call it when done.
func (c *Connections) Refuse(client netip.AddrPort) (told func(), reason error) {
	because := fmt.Sprintf("the node is at the limit of %d connections that its %s allows", c.limit, c.bound)
	if c.opened.Exceeded() {
		because = fmt.Sprintf("the node has no memory left for more than its %d connections", c.count())
	}
	c.NoteClosed(client, CauseTooMany, because)
	mayTell := c.refusing.TryAcquire(1)
	if mayTell {
		told = func() { c.refusing.Release(1) }
	}
	return told, message.Errorf(message.Unavailable, "%s", because)
}

// NoteClosed counts and logs a connection that ended at a limit.
func (c *Connections) NoteClosed(client netip.AddrPort, cause Cause, because string) {
	c.closed.WithLabelValues(string(cause)).Inc()
	if cause != CauseIdle {
		c.Warnings.Do(func() { c.logger.Warn("closed a connection", "client", client, "because", because) })
	}
}

// Collectors returns the metrics of connections.
func (c *Connections) Collectors() []prometheus.Collector {
	return []prometheus.Collector{
		c.closed,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "keelmq_connections", Help: "Clients' connections, and the channels that relay them."},
			func() float64 { return float64(c.count()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "keelmq_connections_limit", Help: "How many of those this node can have."},
			func() float64 { return float64(c.limit) }),
	}
}
