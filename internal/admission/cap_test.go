package admission

import (
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
)

// greedyNode is a node whose budgets are all filled as far as they allow, and whose heap is what they count and its state.
type greedyNode struct {
	*Connections
	plan    Plan
	budgets []*Budget
	state   int64
}

func newGreedyNode(limit int64) *greedyNode {
	plan := PlanFor(limit)
	requests := NewRequests(plan)
	n := &greedyNode{Connections: NewConnections(plan, 1<<20, 0, hclog.NewNullLogger()), plan: plan}
	n.Govern(requests)
	n.budgets = []*Budget{n.unsent, n.Relayed, requests.waiting, n.opened}
	var collections uint64
	n.overall.measure = func() heap {
		collections++
		return heap{collections, n.live()}
	}
	return n
}

func (n *greedyNode) live() int64 {
	sum := n.state + n.Relayed.Used() + n.clients.Used() + n.peers.Used()
	for _, b := range n.budgets {
		sum += b.Used()
	}
	return sum
}

// tick ends the work that is beyond the new limits, and takes all that they allow.
func (n *greedyNode) tick() {
	excess := n.overall.divide()
	n.opened.Add(-excess)
	n.clients.used, n.peers.used = n.clients.limit, n.peers.limit
	for _, b := range n.budgets {
		if room := b.limit.Load() - b.Used(); room > 0 || b != n.opened {
			b.Add(room)
		}
	}
}

func TestFillingEveryBudgetStaysWithinTheLimit(t *testing.T) {
	for _, limit := range []int64{leastMemory, 8192 * mib} {
		n := newGreedyNode(limit)
		n.state = n.plan.Kept()
		for range 100 {
			n.tick()
			require.LessOrEqual(t, n.live()+n.plan.fixed(), limit)
			require.GreaterOrEqual(t, n.clients.Used(), n.plan.Frames/floorShare)
		}
	}
}

func TestBudgetsKeepTheirCeilingsWhileMemoryIsFree(t *testing.T) {
	n := newGreedyNode(leastMemory)
	n.state = 20 * mib
	n.overall.divide()
	require.Equal(t, n.plan.Frames, n.unsent.limit.Load())
	require.Equal(t, n.plan.Waiting, n.budgets[2].limit.Load())
}

func TestConnectionsGiveWayToAStateThatGrowsLater(t *testing.T) {
	n := newGreedyNode(leastMemory)
	for range 100 {
		n.tick()
	}
	require.Greater(t, n.opened.Used(), int64(leastMemory/2))
	n.state = n.plan.Kept()
	n.tick()
	require.LessOrEqual(t, n.state+n.opened.Used(), int64(leastMemory))
	n.opened.Add(connectionMemory)
	require.False(t, n.AcceptsClient())
}

func TestSheddingClosesTheLongestIdle(t *testing.T) {
	c := NewConnections(PlanFor(leastMemory), 1024, 0, hclog.NewNullLogger())
	var conns [2]*remoting.Conn
	for i, idle := range []time.Duration{0, never} {
		socket, _ := net.Pipe()
		conns[i] = remoting.NewConn(socket)
		defer conns[i].Close()
		c.Client(socket, conns[i]).seen.idle = idle
	}
	c.shed(connectionMemory)
	<-conns[1].Done()
	select {
	case <-conns[0].Done():
		t.Fatal("the busy connection was closed")
	default:
	}
}

// secured is a socket that says that it uses TLS, and never runs dry.
type secured struct{ net.Conn }

func (secured) TLS() *tls.ConnectionState  { return new(tls.ConnectionState) }
func (secured) Read(b []byte) (int, error) { return len(b), nil }

func TestTLSBuffersAreCounted(t *testing.T) {
	c := NewConnections(PlanFor(leastMemory), 1024, 0, hclog.NewNullLogger())
	meter := c.Client(secured{}, nil)
	for range 2 {
		_, _, err := meter.Read(make([]byte, 1), 0, 1)
		require.NoError(t, err)
	}
	require.EqualValues(t, connectionMemory+tlsMemory, c.opened.Used())
	meter.Close()
	require.Zero(t, c.opened.Used())
}
