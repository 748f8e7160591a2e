package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	. "github.com/keelmq/keelmq/remoting" //nolint:staticcheck // the tests are written in its terms
)

// load keeps numbered sends and offset commits in flight on one connection, and
// notes each one's fate.
type load struct {
	mu      sync.Mutex
	stored  map[int64]string // by offset
	refused []string
	unknown int
	offset  int64 // the highest commit that was acknowledged

	count    atomic.Int64
	stopping atomic.Bool
	done     sync.WaitGroup
}

func startLoad(c *peer, name string) *load {
	l := &load{stored: map[int64]string{}}
	slots := make(chan struct{}, 16)
	l.done.Go(func() {
		for i := 0; !l.stopping.Load(); i++ {
			slots <- struct{}{}
			text := fmt.Sprintf("%s %08d %0500d", name, i, 0)
			l.done.Add(1)
			note := func(reply *Command, err error) {
				defer l.done.Done()
				l.mu.Lock()
				defer l.mu.Unlock()
				switch {
				case err == nil && reply.Code == Success:
					header := reply.Reader()
					l.stored[header.Int64("queueOffset")] = text
					l.count.Add(1)
				case err == nil && reply.Code == ServiceNotAvailable:
					l.refused = append(l.refused, text)
				default:
					l.unknown++
				}
				<-slots
			}
			if _, err := c.Go(send("t", text), note); err != nil {
				l.done.Done()
				return
			}
			time.Sleep(200 * time.Microsecond) // other tests share the machine
		}
	})
	l.done.Go(func() {
		for !l.stopping.Load() && !c.closed() {
			offset := l.count.Load() // the queue has at least so many
			if reply, err := c.try(commit(name, "t", offset)); err == nil && reply.Code == Success {
				l.offset = offset
			}
		}
	})
	return l
}

func (l *load) awaitProgress(t *testing.T) {
	goal := l.count.Load() + 100
	eventually(t, "sends are acknowledged", func() bool { return l.count.Load() >= goal })
}

// check stops the load and compares what it was told with what is stored.
func (l *load) check(c *peer, name string) {
	l.stopping.Store(true)
	l.done.Wait()
	require.GreaterOrEqual(c.t, number(c.t, c.must(queryOffset(name, "t")), "offset"), l.offset, "an offset was rewound")
	all := c.readAll("t")
	for offset, text := range l.stored {
		require.Less(c.t, offset, int64(len(all)))
		require.Equal(c.t, text, all[offset])
	}
	own := slices.DeleteFunc(all, func(text string) bool { return text[:len(name)] != name })
	require.True(c.t, slices.IsSorted(own), "one connection's sends were reordered")
	require.Len(c.t, slices.Compact(slices.Clone(own)), len(own), "a send was repeated")
	for _, text := range l.refused {
		require.NotContains(c.t, own, text, "code 14 was a lie")
	}
}

func TestKillingTheLeaderLosesNothingAndKeepsRelayedConnections(t *testing.T) {
	for _, size := range []int{3, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			g := start(t, size)
			leader, followers := roles(t, g)
			direct, relayed := dial(t, leader.BrokerAddr), dial(t, followers[0].BrokerAddr)
			direct.must(createTopic("t", 1))
			direct.must(createTopic("idle", 1))
			waiting := relayed.later(held(pull("idle", 0)))
			a, b := startLoad(direct, "a"), startLoad(relayed, "b")
			a.awaitProgress(t)
			leader.Kill()
			b.awaitProgress(t)
			require.Equal(t, PullRetryImmediately, (<-waiting).Code)
			procstest.Up(t, g)
			b.check(relayed, "b")
			a.check(relayed, "a")
		})
	}
}

func TestKillingAllNodesLosesNothing(t *testing.T) {
	g := start(t, 3)
	c := dial(t, procstest.Leader(t, g).BrokerAddr)
	c.must(createTopic("t", 1))
	l := startLoad(c, "a")
	eventually(t, "a segment is sealed", func() bool { return l.count.Load() > 2000 })
	g.Kill()
	procstest.Up(t, g)
	l.check(dial(t, g.Nodes[0].BrokerAddr), "a")
}

func TestFrozenLeaderIsReplacedAndRejoins(t *testing.T) {
	g := start(t, 3, "--leader-idle", "1s")
	leader, followers := roles(t, g)
	direct, relayed := dial(t, leader.BrokerAddr), dial(t, followers[0].BrokerAddr)
	direct.must(createTopic("t", 1))
	a, b := startLoad(direct, "a"), startLoad(relayed, "b")
	a.awaitProgress(t)
	require.NoError(t, leader.Freeze())
	b.awaitProgress(t)
	b.awaitProgress(t)
	require.NoError(t, leader.Thaw())
	a.awaitProgress(t) // on the connection to the former leader
	a.check(relayed, "a")
	b.check(relayed, "b")
}

func TestTransferFailsNoRequestOnAnyNode(t *testing.T) {
	g := start(t, 3)
	admin := dial(t, g.Nodes[0].BrokerAddr)
	admin.must(createTopic("t", 1))
	loads := map[string]*load{}
	for _, n := range g.Nodes {
		loads[n.Name] = startLoad(dial(t, n.BrokerAddr), n.Name)
	}
	for _, n := range slices.Concat(g.Nodes, g.Nodes) {
		transfer(t, g, n)
		loads[n.Name].awaitProgress(t)
	}
	for _, l := range loads {
		l.stopping.Store(true)
	}
	for name, l := range loads {
		l.check(admin, name)
		require.Zero(t, l.unknown, name)
	}
}

func readyz(t *testing.T, n *procs.Node) int {
	response, err := http.Get("http://" + n.HTTPAddr + "/readyz")
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func awaitCleanExit(t *testing.T, n *procs.Node) {
	eventually(t, "it has exited", func() bool { return !n.Running() })
	_, err := n.Exited()
	require.NoError(t, err)
}

func TestStoppingLeaderHandsOverAndRelaysUntilItsClientsHaveGone(t *testing.T) {
	g := start(t, 3, "--drain", "1h")
	leader, followers := roles(t, g)
	c, names := dial(t, leader.BrokerAddr), dial(t, leader.NamesrvAddr)
	c.must(createTopic("t", 1))
	names.must(route("t"))
	l := startLoad(c, "a")
	l.awaitProgress(t)
	require.NoError(t, leader.Process().Signal(syscall.SIGTERM))

	others := dial(t, followers[0].NamesrvAddr)
	eventually(t, "it has left the routes", func() bool {
		addrs := body[Route](t, others.ask(route("t"))).Brokers[0].Addrs
		for _, addr := range addrs {
			if addr == leader.BrokerAddr {
				return false
			}
		}
		return len(addrs) == 2
	})
	require.Equal(t, http.StatusServiceUnavailable, readyz(t, leader))
	eventually(t, "its name server clients are sent away", names.closed)
	l.awaitProgress(t)
	l.check(c, "a")
	require.Zero(t, l.unknown)
	require.True(t, leader.Running())
	c.Close()
	awaitCleanExit(t, leader)
}

func TestSecondSignalEndsTheDrainAndAnswersHeldPulls(t *testing.T) {
	g := start(t, 3, "--drain", "1h")
	leader, followers := roles(t, g)
	c := dial(t, followers[0].BrokerAddr)
	c.must(createTopic("t", 1))
	waiting := c.later(held(pull("t", 0)))
	c.must(heartbeat("c", "g", "t"))
	require.NoError(t, followers[0].Process().Signal(syscall.SIGTERM))
	eventually(t, "it is draining", func() bool { return readyz(t, followers[0]) != http.StatusOK })
	require.NoError(t, followers[0].Process().Signal(syscall.SIGTERM))
	require.Equal(t, PullRetryImmediately, (<-waiting).Code)
	awaitCleanExit(t, followers[0])
	require.Equal(t, "c", dial(t, leader.BrokerAddr).members("g"), "the client did not leave: its node did")
}

func TestWithoutALeaderSendsAreRefusedAndOffsetQueriesUnanswered(t *testing.T) {
	g := start(t, 3)
	leader, followers := roles(t, g)
	c, names := dial(t, followers[0].BrokerAddr), dial(t, followers[0].NamesrvAddr)
	c.must(createTopic("t", 1))
	names.must(route("t"))
	followers[1].Kill()
	leader.Kill()
	eventually(t, "its name server clients are sent away", names.closed)
	require.Equal(t, http.StatusServiceUnavailable, readyz(t, followers[0]))

	var silent []<-chan *Command
	for _, code := range []Code{QueryConsumerOffset, SearchOffsetByTime, GetMaxOffset, GetConsumerList, LockQueues} {
		silent = append(silent, c.later(official(NewCommand(code))))
	}
	waiting := c.later(pull("t", 0))
	require.Equal(t, ServiceNotAvailable, c.ask(send("t", "refused")).Code)
	require.Equal(t, PullRetryImmediately, (<-waiting).Code)
	for _, replies := range silent {
		require.Empty(t, replies)
	}
	require.Empty(t, body[NodeStatus](t, dial(t, followers[0].NamesrvAddr).ask(NewCommand(GetStatus))).Leader)

	procstest.Up(t, g)
	c.must(send("t", "stored"))
	require.Equal(t, []string{"stored"}, c.readAll("t"))
}

func TestStoppingLeaderWithOnlyRelayedClientsFailsNoSend(t *testing.T) {
	g := start(t, 3)
	leader, followers := roles(t, g)
	admin := dial(t, followers[0].BrokerAddr)
	admin.must(createTopic("t", 1))
	a, b := startLoad(admin, "a"), startLoad(dial(t, followers[1].BrokerAddr), "b")
	b.awaitProgress(t)
	require.NoError(t, leader.Stop(t.Context()))
	b.awaitProgress(t)
	a.stopping.Store(true)
	b.check(admin, "b")
	a.check(admin, "a")
	require.Zero(t, a.unknown+b.unknown)
}
