// Package node builds and runs one keelmq server. It only wires the parts
// together, and gives each what it uses.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	grpcfront "github.com/keelmq/keelmq/front/grpc"
	remotingfront "github.com/keelmq/keelmq/front/remoting"
	"github.com/keelmq/keelmq/front/remoting/names"
	"github.com/keelmq/keelmq/front/web"
	"github.com/keelmq/keelmq/front/web/console"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/internal/repair"
	"github.com/keelmq/keelmq/namesrv"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Node is a running server.
type Node struct {
	opts      Options
	group     *raftlog.Group
	peerPort  *peer.Port
	repairer  *repair.Repairer
	gate      *acl.Gate
	transport *transport
	core      *broker.Broker
	broker    *remotingfront.Front
	grpc      *grpcfront.Front

	brokerPort, namesrvPort, httpPort net.Listener
	connections                       *admission.Connections
	brokers, names                    *relay.Server
	web                               *http.Server

	// grpcPort is nil if gRPC is off.
	grpcPort net.Listener

	vip vipChannel
	// vipRivals is the peer addresses of the members that must run before the VIP port opens.
	vipRivals []string

	draining, caughtUp atomic.Bool
	// withdraw ends the registration with other name servers.
	withdraw context.CancelFunc
	workers  sync.WaitGroup
	close    func() error
}

// Start opens the data folder and the ports, and returns without waiting for a
// leader: see WaitReady.
func Start(opts Options) (*Node, error) {
	n := &Node{opts: opts}
	err := opts.Check()
	if err == nil {
		err = n.listen()
	}
	if err == nil {
		err = n.protect()
	}
	if err == nil {
		err = n.openGroup()
	}
	if err != nil {
		n.closePorts()
		return nil, err
	}
	n.run()
	return n, nil
}

func (n *Node) listen() (err error) {
	open := func(port *net.Listener, flag, addr string) {
		if err != nil || *port != nil {
			return
		}
		if *port, err = net.Listen("tcp", addr); err != nil {
			err = fmt.Errorf("%s: %w", flag, err)
		}
	}
	open(&n.brokerPort, "--broker-addr", n.opts.BrokerAddr)
	open(&n.namesrvPort, "--namesrv-addr", n.opts.NamesrvAddr)
	open(&n.httpPort, "--http-addr", n.opts.HTTPAddr)
	if len(n.opts.Peers) > 0 {
		open(&n.opts.PeerListener, "--peers", n.opts.Peers[n.opts.ID])
	}
	if err == nil {
		err = n.listenGRPC()
	}
	if err == nil {
		err = n.listenVIP()
	}
	if err == nil {
		n.opts.Advertise = cmp.Or(n.opts.Advertise, net.JoinHostPort(hostOf(n.opts.BrokerAddr), strconv.Itoa(portOf(n.BrokerAddr()))))
	}
	return err
}

func (n *Node) closePorts() {
	n.vip.close()
	for _, port := range []net.Listener{n.brokerPort, n.namesrvPort, n.httpPort, n.grpcPort, n.opts.PeerListener} {
		if port != nil {
			port.Close()
		}
	}
}

// messageHost returns the advertised address as an IP, which message IDs need.
func (n *Node) messageHost() netip.AddrPort {
	addr, err := net.ResolveTCPAddr("tcp", n.opts.Advertise)
	if err != nil {
		n.opts.Logger.Warn("cannot resolve --advertise: message IDs will name this node", "error", err)
		return netip.AddrPortFrom(netip.Addr{}, uint16(n.brokerPort.Addr().(*net.TCPAddr).Port))
	}
	return addr.AddrPort()
}

func (n *Node) run() {
	opts := &n.opts
	n.gate = n.newGate()
	n.core = broker.New(n.group, n.gate, opts.Options)
	n.broker = remotingfront.New(n.core, n.group, n.gate, remotingfront.Site{DataDir: opts.DataDir, Advertise: opts.Advertise, Namesrv: opts.Namesrv})
	routes := namesrv.New(n.group, namesrv.Options{
		ClusterName: opts.ClusterName, BrokerName: opts.BrokerName, BrokerAddr: opts.Advertise,
		ScanInterval: opts.ScanInterval, BrokerExpiry: opts.BrokerExpiry, Logger: opts.Logger,
	})
	nameService := &names.Service{
		Server: routes, Group: n.group, Gate: n.gate, Rights: n.core.Rights, Dial: n.dialNamesrv(), Serving: n.Ready, Status: n.Status,
	}
	n.connections = admission.NewConnections(admission.PlanFor(memory.Limit()), openFiles(), opts.ClientExpiry, opts.Logger)
	n.connections.Govern(n.broker.Requests())
	n.grpc = grpcfront.New(n.core, n.group, grpcfront.Options{Gate: n.gate, Connections: n.connections, Requests: n.broker.Requests()})
	n.brokers = &relay.Server{Name: "broker", Service: n.broker, Group: n.group, Connections: n.connections, Host: n.messageHost(), Logger: opts.Logger}
	n.names = &relay.Server{Name: "namesrv", Service: nameService, Group: n.group, Connections: n.connections, Logger: opts.Logger}
	relay.Accept(n.group, n.brokers, n.names, n.grpc.Relay)
	pages := console.Options{Mode: opts.Console, Hosts: opts.ConsoleHosts, Namesrv: n.NamesrvAddr(), Dial: n.dialAsClient, Status: n.Status, Gate: n.gate}
	n.web = &http.Server{Handler: web.Handler(n, n.metrics(), pages), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	var listed context.Context
	listed, n.withdraw = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.stop)

	n.workers.Go(n.core.Run)
	n.workers.Go(routes.Run)
	n.workers.Go(n.repairer.Run)
	n.workers.Go(n.closePeerPortWhenDone)
	n.workers.Go(n.dismissWhenUnready)
	n.workers.Go(n.brokers.Follow)
	n.workers.Go(n.names.Follow)
	n.workers.Go(func() { n.connections.Run(n.Done()) })
	n.workers.Go(func() { n.brokers.Serve(n.transport.clients(n.brokerPort)) })
	n.workers.Go(n.serveVIP)
	n.workers.Go(n.grpc.Run)
	if n.grpcPort != nil {
		n.workers.Go(func() { n.grpc.Serve(n.grpcPort) })
	}
	n.workers.Go(func() { n.names.Serve(n.transport.clients(n.namesrvPort)) })
	n.workers.Go(func() { _ = n.transport.serveWeb(n.web, netutil.LimitListener(n.httpPort, maxHTTPConns)) }) // it returns when the node closes it
	for _, addr := range opts.Namesrv {
		n.workers.Go(func() { nameService.Register(listed, addr) })
	}
}

// dismissWhenUnready sends name server clients elsewhere whenever this node loses touch.
func (n *Node) dismissWhenUnready() {
	for want := true; ; want = !want {
		if _, err := n.group.Await(context.Background(), func(v *raftlog.View) bool { return v.Ready == want }); err != nil {
			return
		}
		if n.caughtUp.Store(true); !want {
			n.names.Dismiss()
		}
	}
}

// BrokerAddr returns the address that the broker listens on.
func (n *Node) BrokerAddr() string { return n.brokerPort.Addr().String() }

// NamesrvAddr returns the address that the name server listens on.
func (n *Node) NamesrvAddr() string { return n.namesrvPort.Addr().String() }

// HTTPAddr returns the address of the HTTP port.
func (n *Node) HTTPAddr() string { return n.httpPort.Addr().String() }

// Ready reports whether the node is a voter that has caught up, knows a leader
// and is not stopping.
func (n *Node) Ready() bool { return !n.draining.Load() && n.broker.Serving() }

// WaitReady blocks until the node is ready.
func (n *Node) WaitReady(ctx context.Context) error {
	for {
		view, changed := n.group.View().Changed(), n.group.Replica().Changed()
		if n.Ready() {
			return nil
		}
		select {
		case <-view:
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-n.Done():
			return cmp.Or(n.Err(), errors.New("the node is closed"))
		}
	}
}

// Status returns the node's view of its group.
func (n *Node) Status() remoting.NodeStatus {
	status := n.broker.Status()
	status.Ready = n.Ready()
	return status
}

// Done is closed when the node has stopped serving, by Close or after a fault.
func (n *Node) Done() <-chan struct{} { return n.group.Done() }

// Err returns the fault, such as a failed disk, that stopped the node. The
// caller should then end the process, or Close the node.
func (n *Node) Err() error { return n.group.Err() }

// Close stops the node at once, as a crash would look to its peers and clients.
// It may be called again.
func (n *Node) Close() error { return n.close() }

func (n *Node) stop() error {
	n.closePorts()
	n.withdraw()
	n.group.Halt()
	n.brokers.Close()
	n.names.Close()
	n.grpc.Close()
	err := n.web.Close()
	n.workers.Wait()
	if errors.Is(err, net.ErrClosed) {
		err = nil
	}
	return errors.Join(err, n.group.Close())
}
