package remoting

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// freeChunk is how much each connection may read into without asking, so that a
// small request never waits for memory.
const freeChunk = 8 << 10

// Limits is what a Budget allows.
type Limits struct {
	// Bytes is the memory for each of three uses: frames being read from clients,
	// frames being read from other nodes, and frames not yet written.
	Bytes int
	// Idle is how long a client's connection may carry nothing, and Frame how long
	// a frame may take to arrive once it has begun.
	Idle, Frame time.Duration
	// Stall is how long a connection may hold memory, without using it, that others wait for.
	Stall time.Duration
}

// Budget bounds the memory of all of a node's connections together. When it runs
// short, large frames wait for their turn, each connection's replies wait for its
// earlier ones, and the connections that have stalled for longest are closed.
// Nothing in it is touched for each request, only for each chunk or write.
type Budget struct {
	limits Limits
	// With one pool, two nodes that relay to each other through a change of leader
	// could each fill it with requests that wait for the other.
	clients, peers pool
	unsent         atomic.Int64

	mu       sync.Mutex
	accounts map[*account]struct{}
}

// NewBudget returns a Budget. The caller must call Run.
func NewBudget(limits Limits) *Budget {
	return &Budget{limits: limits, clients: pool{limit: limits.Bytes}, peers: pool{limit: limits.Bytes}, accounts: map[*account]struct{}{}}
}

// Client is NewConn for a client's connection.
func (b *Budget) Client(socket net.Conn) *Conn { return b.open(socket, &b.clients) }

// Peer is NewConn for a connection between nodes, which may be idle for ever.
func (b *Budget) Peer(socket net.Conn) *Conn { return b.open(socket, &b.peers) }

func (b *Budget) open(socket net.Conn, p *pool) *Conn {
	c := NewConn(socket)
	c.account = &account{budget: b, conn: c, pool: p}
	c.reader.account, c.reader.peer = c.account, c.account.isPeer()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.accounts[c.account] = struct{}{}
	return c
}

// Conns returns how many connections are being served.
func (b *Budget) Conns() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.accounts)
}

func (b *Budget) congested() bool { return b.unsent.Load() > int64(b.limits.Bytes) }

// account is one connection's part of a Budget.
type account struct {
	budget *Budget
	conn   *Conn
	pool   *pool
	share  int // of the pool; it changes under its lock, while the reader waits

	// The reader tells the sweep how much it has received, and the size of its chunk.
	// While it waits for the socket it has have bytes of need; otherwise need is zero.
	received, chunk, have, need atomic.Int64
	// nudged says that the read deadline was set to make the reader give up its chunk.
	nudged atomic.Bool
	seen   sighting
}

func (a *account) isPeer() bool { return a.pool == &a.budget.peers }

// resize returns the size of the next chunk for a frame of need bytes: wanted if
// memory is plentiful, and otherwise least. A large frame then waits for a turn that
// lets it finish, or the pool would fill with halves. Only least is allocated.
func (a *account) resize(least, wanted, need int) (int, error) {
	size, turn := least, 0
	if least > freeChunk { // only then can the sweep see that it is in the way
		turn = need - freeChunk
	}
	switch {
	case a.share == 0 && wanted <= freeChunk, a.pool.spare(a, max(wanted-freeChunk, 0)):
		size = wanted
	case turn > 0 && a.share >= turn:
	case !a.pool.take(a, turn):
		return 0, net.ErrClosed
	}
	a.chunk.Store(int64(size))
	return size, nil
}

// errNudged is not a failure of the connection.
var errNudged = errors.New("the read was interrupted")

func (a *account) read(into []byte, have, need int) (int, error) {
	a.have.Store(int64(have))
	a.need.Store(int64(need))
	n, err := a.conn.socket.Read(into)
	a.need.Store(0)
	a.received.Add(int64(n))
	if err != nil && a.nudged.Load() && errors.Is(err, os.ErrDeadlineExceeded) {
		_ = a.conn.socket.SetReadDeadline(time.Time{}) // a dead socket fails the next read too
		a.nudged.Store(false)
		err = errNudged
	}
	return n, err
}

func (a *account) nudge() {
	if a.nudged.CompareAndSwap(false, true) {
		_ = a.conn.socket.SetReadDeadline(time.Unix(1, 0)) // a dead socket fails the read anyway
	}
}

func (a *account) close() {
	a.pool.take(a, 0)
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	delete(a.budget.accounts, a)
}
