package core

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/remoting"
)

const (
	rounds   = 20
	inFlight = 64
	// clientPatience is how long the client waits for any answer before it calls that an error.
	clientPatience = 50 * time.Millisecond
)

// BenchmarkFailover reports the longest time without an acknowledgement around a
// fault of the leader, with default settings. The targets are a median of 50 ms
// after a kill, and of 500 ms after a freeze or a partition.
func BenchmarkFailover(b *testing.B) {
	b.Run("kill", func(b *testing.B) {
		g := procstest.Start(b, procs.Options{})
		measureFailover(b, g, func(leader *procs.Node) func() {
			leader.Kill()
			return func() {}
		})
	})
	b.Run("freeze", func(b *testing.B) {
		measureFailover(b, procstest.Start(b, procs.Options{}), func(leader *procs.Node) func() {
			require.NoError(b, leader.Freeze())
			return func() { require.NoError(b, leader.Thaw()) }
		})
	})
	b.Run("partition", func(b *testing.B) {
		network := cluster.NewNetwork()
		defer network.Close()
		g := procstest.Start(b, procs.Options{Dial: func(from, to, addr string) string {
			proxy, err := network.Link(from, to, addr)
			require.NoError(b, err)
			return proxy
		}})
		measureFailover(b, g, func(leader *procs.Node) func() {
			var rules []cluster.Rule
			for _, n := range g.Nodes {
				rules = append(rules, cluster.Rule{From: leader.Name, To: n.Name, Cut: true}, cluster.Rule{From: n.Name, To: leader.Name, Cut: true})
			}
			return network.Impose(rules...)
		})
	})
}

func measureFailover(b *testing.B, g *procs.Group, fault func(leader *procs.Node) (heal func())) {
	require.NoError(b, connect(b, g).CreateTopic(b.Context(), "t", client.TopicSettings{Queues: 1}))
	var gaps []time.Duration
	for range rounds {
		leader := procstest.Leader(b, g)
		s := &sender{names: g.NameServers(), last: time.Now()}
		ctx, stop := context.WithCancel(b.Context())
		var running sync.WaitGroup
		running.Go(func() { s.run(ctx) })
		s.await(b, "")
		s.takeGap()
		heal := fault(leader)
		s.await(b, leader.BrokerAddr)
		gaps = append(gaps, s.takeGap())
		stop()
		running.Wait()
		heal()
		procstest.Up(b, g)
		require.Eventually(b, func() bool {
			status, err := procstest.Leader(b, g).Status(b.Context())
			return err == nil && !slices.ContainsFunc(status.Members, func(m remoting.MemberStatus) bool { return m.Lag > 0 })
		}, time.Minute, 10*time.Millisecond)
	}
	slices.Sort(gaps)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(gaps[rounds/2].Seconds()*1000, "median-ms")
	b.ReportMetric(gaps[rounds-1].Seconds()*1000, "worst-ms")
}

// sender sends to id 0 of its route as fast as it can, and reads the route again
// on any error, from each name server in turn.
type sender struct {
	names []string

	mu    sync.Mutex
	last  time.Time
	gap   time.Duration
	addr  string // that gave the last acknowledgement
	count int    // acknowledgements from there
}

func (s *sender) run(ctx context.Context) {
	for turn := 0; ctx.Err() == nil; turn++ {
		if addr := lookUp(ctx, s.names[turn%len(s.names)]); addr != "" {
			s.sendUntilError(ctx, addr)
		}
	}
}

func lookUp(ctx context.Context, namesrv string) (master string) {
	ctx, cancel := context.WithTimeout(ctx, clientPatience)
	defer cancel()
	conn, err := remoting.Dial(ctx, namesrv, nil)
	if err != nil {
		return ""
	}
	defer conn.Close()
	var route remoting.Route
	reply, err := conn.Call(ctx, remoting.NewCommand(remoting.GetRoute, remoting.Text("topic", "t")))
	if err != nil || reply.Err() != nil || remoting.Unmarshal(reply.Body, &route) != nil {
		return ""
	}
	return route.Brokers[0].Addrs[remoting.MasterID]
}

// sendRequest returns a send of 1 KiB to the first queue of topic t.
func sendRequest() *remoting.Command {
	return remoting.NewCommand(remoting.SendMessageV2, remoting.Text("b", "t"),
		remoting.Number("e", 0), remoting.Number("f", 0), remoting.Number("g", 0), remoting.Number("h", 0)).WithBody(make([]byte, 1024))
}

func (s *sender) sendUntilError(ctx context.Context, addr string) {
	conn, err := remoting.Dial(ctx, addr, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	request := sendRequest()
	var progress atomic.Bool
	var answered func(*remoting.Command, error)
	answered = func(reply *remoting.Command, err error) {
		if err != nil || reply.Code != remoting.Success {
			conn.Close()
			return
		}
		progress.Store(true)
		s.acknowledged(addr)
		_, _ = conn.Go(request, answered) // a closed connection ends the loop below
	}
	for range inFlight {
		_, _ = conn.Go(request, answered)
	}
	for alive := true; alive; alive = progress.Swap(false) {
		select {
		case <-time.After(clientPatience):
		case <-conn.Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *sender) acknowledged(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.gap, s.last = max(s.gap, now.Sub(s.last)), now; addr != s.addr {
		s.addr, s.count = addr, 0
	}
	s.count++
}

// await returns once sends are flowing through some other address than this one.
func (s *sender) await(b *testing.B, not string) {
	require.Eventually(b, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.addr != not && s.count > 5000
	}, time.Minute, 5*time.Millisecond)
}

func (s *sender) takeGap() (gap time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gap, s.gap = s.gap, 0
	return gap
}
