package relay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// Each of the Budget's three uses of memory gets one of this many parts. Requests on
	// their way to the leader get half of one, since they are held twice.
	memoryParts = 16
	maxPart     = 256 << 20
	// connectionMemory is about twice what a quiet connection needs.
	connectionMemory = 24 << 10
	// leastSpareFiles are kept for the store, the peers, HTTP and refusals, or an
	// eighth of all if that is more.
	leastSpareFiles = 512

	// minIdle is when RocketMQ closes an idle connection.
	minIdle      = 120 * time.Second
	frameTimeout = time.Minute
	stallTimeout = 300 * time.Millisecond

	// A connection beyond the limit gets refusalTime to hear why, if fewer than
	// maxRefusing others are being told.
	refusalTime = time.Second
	maxRefusing = 64
)

// Causes for which a connection is closed, besides those of the Budget.
const (
	causeMalformed remoting.Cause = "malformed"
	causeTooMany   remoting.Cause = "too_many"
)

// Capacity is what all connections to one node share, on both ports.
type Capacity struct {
	budget *remoting.Budget
	logger hclog.Logger
	// maxConns counts the channels between nodes too, so a relayed client takes two
	// on its own node and one on the leader.
	maxConns int
	bound    string // what maxConns follows from
	refusing chan struct{}
	// relayed is the bytes of the requests that wait for a leader, or for its reply.
	relayed    atomic.Int64
	maxRelayed int64

	closed   *prometheus.CounterVec
	warnings rate.Sometimes
}

// NewCapacity fits the limits to the memory and the open files that the process may
// have. No connection is closed as idle before clientExpiry. The caller must call Run.
func NewCapacity(memory int64, files int, clientExpiry time.Duration, logger hclog.Logger) *Capacity {
	part := min(memory/memoryParts, maxPart)
	c := &Capacity{
		budget: remoting.NewBudget(remoting.Limits{Bytes: int(part), Idle: max(minIdle, clientExpiry), Frame: frameTimeout, Stall: stallTimeout}),
		logger: logger, maxRelayed: part / 2, refusing: make(chan struct{}, maxRefusing),
		maxConns: int(memory / connectionMemory), bound: "memory",
		warnings: rate.Sometimes{First: 20, Interval: time.Second},
		closed: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "keelmq_connections_closed_total", Help: "Connections that this node closed or refused at a limit.",
		}, []string{"cause"}),
	}
	if byFiles := files - min(max(leastSpareFiles, files/8), files/2); byFiles < c.maxConns {
		c.maxConns, c.bound = byFiles, "limit of open files"
	}
	for _, cause := range []remoting.Cause{remoting.CauseIdle, remoting.CauseSlowFrame, remoting.CauseUnread, causeMalformed, causeTooMany} {
		c.closed.WithLabelValues(string(cause))
	}
	return c
}

// Run closes the connections that pass a limit, until stop is closed.
func (c *Capacity) Run(stop <-chan struct{}) { c.budget.Run(stop) }

// Collectors returns the metrics of connections.
func (c *Capacity) Collectors() []prometheus.Collector {
	return []prometheus.Collector{
		c.closed,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "keelmq_connections", Help: "Clients' connections, and the channels that relay them."},
			func() float64 { return float64(c.budget.Conns()) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "keelmq_connections_limit", Help: "How many of those this node can have."},
			func() float64 { return float64(c.maxConns) }),
	}
}

// roomForClient leaves the last sixteenth to the channels of clients that are in already.
func (c *Capacity) roomForClient() bool  { return c.budget.Conns() < c.maxConns-c.maxConns/16 }
func (c *Capacity) roomForChannel() bool { return c.budget.Conns() < c.maxConns }

func (c *Capacity) overRelayed() bool { return c.relayed.Load() > c.maxRelayed }

// ended notes why a connection ended, if it was at a limit.
func (c *Capacity) ended(client netip.AddrPort, err error) {
	if eviction, ok := errors.AsType[*remoting.Eviction](err); ok {
		c.note(client, eviction.Cause, eviction.Error())
	} else if errors.Is(err, message.ErrMalformed) {
		c.note(client, causeMalformed, fmt.Sprintf("it does not speak the protocol: %v", err))
	}
}

func (c *Capacity) note(client netip.AddrPort, cause remoting.Cause, because string) {
	c.closed.WithLabelValues(string(cause)).Inc()
	if cause != remoting.CauseIdle {
		c.warnings.Do(func() { c.logger.Warn("closed a connection", "client", client, "because", because) })
	}
}

// refuser answers a request that a connection has no room for.
type refuser func(conn *remoting.Conn, request, refusal *remoting.Command)

// turnAway returns how to end a connection for which there is no room: its first
// requests get the reason, through refuse. It
// returns nil if it has closed the connection at once.
func (c *Capacity) turnAway(socket net.Conn, client netip.AddrPort, refuse refuser) (explain func()) {
	because := fmt.Sprintf("the node is at the limit of %d connections that its %s allows", c.maxConns, c.bound)
	c.note(client, causeTooMany, because)
	select {
	case c.refusing <- struct{}{}:
	default:
		socket.Close()
		return nil
	}
	conn := c.budget.Client(socket)
	return func() {
		defer func() { <-c.refusing }()
		defer time.AfterFunc(refusalTime, conn.Close).Stop()
		refusal := remoting.ErrorReply(message.Errorf(message.Unavailable, "%s", because))
		_ = conn.Serve(func(request *remoting.Command) { // it has been counted
			conn.WaitWritable()
			refuse(conn, request, refusal)
		})
	}
}
