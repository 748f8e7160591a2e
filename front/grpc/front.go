// Package grpcfront serves RocketMQ 5's gRPC protocol. It decodes each call, finds its principal,
// calls a subject of package broker, and encodes the result. It holds all that is known of the
// gRPC clients' quirks, and no rule of the broker.
//
// A call is read and authenticated on the node that holds its connection. If it needs the leader,
// it goes through the relay, wrapped in a command, to a session. methods.go has a row for each call.
//
// Invariants:
//   - Results travel in a reply's status. No call ends with gRPC's UNAVAILABLE, on which the
//     Go client closes its connection.
//   - OK follows the commit. INTERNAL_SERVER_ERROR means that a call's outcome is unknown,
//     and every other failure that it stored nothing.
//   - No call depends on a telemetry stream or on the node that served an earlier call.
//   - Messages are encoded for their consumer on the node that holds its connection, and not on the leader.
package grpcfront

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	// streamWindow is how much of a call's request may arrive before it is asked for. It is
	// HTTP/2's least. Fixed windows also spare the pings with which the library would size them.
	streamWindow = 64 << 10
	// connectionWindow holds no memory, and is large so that it seldom needs an update.
	connectionWindow = 16 << 20
	// maxStreams is how many calls one connection may have open. A client queues the rest.
	maxStreams = 4096
	// maxMetadata bounds the headers of a call.
	maxMetadata = 8 << 10
	// streamWorkers is how many goroutines keep their grown stacks between calls.
	streamWorkers = 256
	// goAwayTime is how long the calls that crossed a GOAWAY have to arrive.
	goAwayTime = 200 * time.Millisecond
)

// Front is one node's gRPC service. Every node has one, since it may lead for members
// that listen while it does not.
type Front struct {
	// Relay takes calls to the leader. The caller must have it accept other members' channels.
	Relay *relay.Server

	core     *broker.Broker
	opts     broker.Options
	group    *raftlog.Group
	replica  *fsm.Replica
	gate     *acl.Gate
	requests *admission.Requests
	// expansions is for compressed bodies, from their expansion until they are written.
	expansions *semaphore.Weighted

	// server is made by its first use, since it starts goroutines.
	server func() *grpc.Server
	// stopping is closed by Drain.
	stopping chan struct{}
	// cutOff is set while this node cannot serve, so that clients try their next address.
	cutOff atomic.Bool
}

// Options is the parts of a node that its Front shares with the other fronts.
type Options struct {
	Gate        *acl.Gate
	Connections *admission.Connections
	Requests    *admission.Requests
}

// New returns the front of a node's broker. The caller must call Run.
func New(core *broker.Broker, group *raftlog.Group, shared Options) *Front {
	opts := core.Options()
	plan := admission.PlanFor(opts.Memory)
	f := &Front{
		core: core, opts: opts, group: group, replica: group.Replica(), gate: shared.Gate, requests: shared.Requests,
		// Unread replies can then block an expansion only when they exceed their own budget, which closes their connections.
		expansions: semaphore.NewWeighted(plan.Decoders + plan.Frames),
		stopping:   make(chan struct{}),
	}
	f.Relay = &relay.Server{Name: "grpc", Service: f, Group: group, Connections: shared.Connections, Logger: opts.Logger}
	f.server = sync.OnceValue(f.newServer)
	return f
}

func (f *Front) newServer() *grpc.Server {
	server := grpc.NewServer(
		grpc.Creds(handshake{insecure.NewCredentials()}), grpc.ConnectionTimeout(secure.HandshakeTimeout),
		grpc.ForceServerCodecV2(encoded{}), grpc.MaxHeaderListSize(maxMetadata), grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(16<<10), grpc.WriteBufferSize(128<<10),
		grpc.NumStreamWorkers(streamWorkers), grpc.WaitForHandlers(true),
		// An open stream shows that its client lives only if a frozen client's connection is closed.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 20 * time.Second, MaxConnectionIdle: 2 * time.Minute}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	server.RegisterService(service(), nil)
	return server
}

// Serve accepts clients until the port is closed.
func (f *Front) Serve(port net.Listener) {
	_ = f.server().Serve(&listener{Listener: port, front: f}) // it fails only when the node closes the port
}

// Run moves the connections from leader to leader, and sends clients elsewhere while this
// node has long been without one. It returns when the group stops.
func (f *Front) Run() {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(f.Relay.Follow)
	leaderless := func(v *raftlog.View) bool { return v.Leader == "" }
	led := func(v *raftlog.View) bool { return v.Leader != "" }
	for {
		if _, err := f.group.Await(context.Background(), leaderless); err != nil {
			return
		}
		patience := time.AfterFunc(raftlog.Patience, func() {
			f.cutOff.Store(true)
			f.Relay.Dismiss()
		})
		_, err := f.group.Await(context.Background(), led)
		patience.Stop()
		f.cutOff.Store(false)
		if err != nil {
			return
		}
	}
}

// Drain tells clients to use another node, and returns once the calls that were taken on are answered.
// It may be called once.
func (f *Front) Drain() {
	close(f.stopping)
	empty := f.Relay.Empty()
	select {
	case <-empty:
		return
	default:
	}
	go f.server().GracefulStop() // Close ends it
	time.Sleep(goAwayTime)
	f.Relay.Dismiss()
	select {
	case <-empty:
	case <-time.After(2 * raftlog.Patience):
	}
}

func (f *Front) isStopping() bool {
	select {
	case <-f.stopping:
		return true
	default:
		return false
	}
}

// Close cuts all connections, and waits for their goroutines.
func (f *Front) Close() {
	f.Relay.Close()
	f.server().Stop()
}
