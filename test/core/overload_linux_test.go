package core

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/remoting"
)

var (
	overloadFor = flag.Duration("overload", 0, "how long TestOverload lasts, with the default --leader-idle; unless set, 4 s with one that suits a busy machine")
	cgroup      = flag.String("cgroup", "", "a memory cgroup in which TestOverload may make one for each node; unless set, the nodes are only told of a limit")
)

const memoryCap = 512 << 20

// TestOverload aims every kind of misbehaviour at one node at once.
func TestOverload(t *testing.T) {
	var files syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	if files.Max < 20_000 {
		t.Skipf("it needs 20,000 open files, and may have %d", files.Max)
	}
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			g := startCapped(t)
			leader := procstest.Leader(t, g)
			target := leader
			if role == "follower" {
				target = g.Nodes[slices.IndexFunc(g.Nodes, func(n *procs.Node) bool { return n != leader })]
			}
			before := statusOf(t, leader)
			acks := overload(t, connect(t, g), target)

			for _, n := range g.Nodes {
				status := statusOf(t, n)
				assert.Equal(t, before.Term, status.Term, "an election")
				peak := peakMemory(t, n)
				t.Logf("%s (%s) peaked at %d MiB; closed %q", n.Name, status.Role, peak>>20, metric(t, n, `keelmq_connections_closed_total\{cause="(\w+)".* ([1-9]\d*)`))
				assert.Less(t, peak, memoryCap)
				assert.Equal(t, []string{"4.29496729e+08"}, metric(t, n, `go_gc_gomemlimit_bytes (\S+)`), "four fifths of the cap")
			}
			leader.Kill()
			acks.verify(t, procstest.Leader(t, g).BrokerAddr)
		})
	}
}

func overload(t *testing.T, mq *client.Client, target *procs.Node) *ledger {
	for _, topic := range []string{topicSmall, topicLarge, topicPolite, topicBacklog, topicGRPC, topicGRPCPolite} {
		require.NoError(t, mq.CreateTopic(t.Context(), topic, client.TopicSettings{Queues: 1}))
	}
	c := &crowd{t: t, addr: target.BrokerAddr, acks: &ledger{stamps: map[place]uint64{}}}
	c.ctx, c.stop = context.WithCancel(t.Context())
	defer c.leave()
	c.fillBacklog()
	quiet := c.idle(10_000, 2_000)
	overGRPC := grpcCrowd{c, target.GRPCAddr}
	overGRPC.idle(300)

	polite := []*politeClient{
		c.polite("1 KiB, sent and pulled", 1<<10, false),
		c.polite("1 KiB, on a new connection", 1<<10, true),
		c.polite("1 MiB, sent and pulled", 1<<20, false),
	}
	small, large := c.flood(16, topicSmall, 1<<10), c.flood(150, topicLarge, 4<<20)
	c.drip(500, 0)
	c.drip(300, 4<<10)
	c.drip(200, 1<<20)
	c.neverRead(150)
	grpcRounds, grpcSmall, grpcLarge := overGRPC.polite(), overGRPC.flood(4, 64, 1<<10), overGRPC.flood(10, 8, 4<<20)
	overGRPC.stall(40)
	overGRPC.neverRead(30)
	start, least := time.Now(), max(*overloadFor, 4*time.Second)
	require.Eventually(t, func() bool {
		served := !slices.ContainsFunc(polite, func(p *politeClient) bool { return p.rounds.Load() < 3 })
		served = served && grpcRounds.Load() >= 3 && grpcSmall.Load() > 0 && grpcLarge.Load() > 0
		return t.Failed() || served && small.Load() > 0 && large.Load() > 0 && time.Since(start) >= least
	}, least+2*patience, 10*time.Millisecond, "all are served")
	seconds := time.Since(start).Seconds()
	t.Logf("in %.1f s, %.0f of 1 KiB and %.1f of 4 MiB were acknowledged a second", seconds, float64(small.Load())/seconds, float64(large.Load())/seconds)
	t.Logf("over gRPC, %.0f and %.1f", float64(grpcSmall.Load())/seconds, float64(grpcLarge.Load())/seconds)
	if seconds < 60 { // well before they count as idle
		for i := 0; i < len(quiet); i += len(quiet) / 4 {
			assert.NoError(t, c.exchange(quiet[i], topicSmall, 100), "a quiet connection still works")
		}
	}
	c.leave()
	for _, p := range polite {
		t.Log(p)
	}
	return c.acks
}

// startCapped starts three nodes that each have memoryCap.
func startCapped(t *testing.T) *procs.Group {
	opts := procs.Options{Env: []string{fmt.Sprint("GOMEMLIMIT=", memoryCap*4/5)}}
	if *overloadFor == 0 {
		opts.Flags = []string{"--leader-idle", "3s"}
	}
	if *cgroup == "" {
		return procstest.Start(t, opts)
	}
	var dirs []string
	t.Cleanup(func() { // after the nodes have gone
		for _, dir := range dirs {
			assert.NoError(t, os.Remove(dir))
		}
	})
	opts.Env, opts.Binary = []string{"GOMEMLIMIT="}, "/bin/sh"
	opts.Args = []string{"-c", `echo $$ >"$CGROUP/cgroup.procs" && exec "$0" "$@"`, procstest.Binary(t), "serve"}
	g := procstest.New(t, opts)
	for _, n := range g.Nodes {
		dir, err := os.MkdirTemp(*cgroup, "keelmq-") //nolint:usetesting // it is a cgroup
		require.NoError(t, err)
		dirs, n.Env = append(dirs, dir), []string{"CGROUP=" + dir}
		limit := filepath.Join(dir, "memory.max")
		if _, err := os.Stat(limit); errors.Is(err, os.ErrNotExist) {
			limit = filepath.Join(dir, "memory.limit_in_bytes") // version 1
		}
		require.NoError(t, os.WriteFile(limit, []byte(strconv.Itoa(memoryCap)), 0))
	}
	procstest.Up(t, g)
	return g
}

// statusOf waits for a node that may be busy closing thousands of connections.
func statusOf(t *testing.T, n *procs.Node) (status remoting.NodeStatus) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var err error
		status, err = n.Status(t.Context())
		assert.NoError(c, err)
	}, patience, 10*time.Millisecond)
	return status
}

func peakMemory(t *testing.T, n *procs.Node) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Process().Pid()))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib << 10
}

// metric returns the groups of a pattern in each line of a node's metrics that it matches.
func metric(t *testing.T, n *procs.Node, pattern string) (groups []string) {
	reply, err := http.Get("http://" + n.HTTPAddr + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+`$`).FindAllStringSubmatch(string(text), -1) {
		groups = append(groups, match[1:]...)
	}
	return groups
}
