package node

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"
)

// VIPOff, as Options.VIPAddr, turns the VIP channel off.
const VIPOff = "off"

const (
	// vipDistance is how far below the broker's port clients look for the VIP channel.
	vipDistance = 2
	// pairAttempts bounds the search for a free broker port that has a free VIP port below it.
	pairAttempts = 20
	// neighbourPoll is how often a node looks whether another member on its host has started.
	neighbourPoll = 200 * time.Millisecond
)

// vipChannel is a second port of the broker, which Java clients up to 4.5.0 and rocketmq-dashboard use by default.
// It may open later than the other ports, or never.
type vipChannel struct {
	mu     sync.Mutex
	port   net.Listener
	closed bool
}

func (v *vipChannel) open(addr string) (err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.closed {
		v.port, err = net.Listen("tcp", addr)
	}
	return err
}

// listener returns nil unless the port has been opened.
func (v *vipChannel) listener() net.Listener {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.port
}

func (v *vipChannel) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closed = true
	if v.port != nil {
		v.port.Close()
	}
}

// VIPAddr returns the address that the VIP channel listens on, or "" if it does not.
func (n *Node) VIPAddr() string {
	if port := n.vip.listener(); port != nil {
		return port.Addr().String()
	}
	return ""
}

// listenVIP comes after the node's other ports, so that it takes none of them.
// Only an address that the operator chose can fail the start.
func (n *Node) listenVIP() error {
	switch {
	case n.opts.VIPAddr == VIPOff:
	case n.opts.VIPAddr != "":
		if err := n.vip.open(n.opts.VIPAddr); err != nil {
			return fmt.Errorf("--vip-addr: %w", err)
		}
	case portOf(n.opts.BrokerAddr) == 0:
		return n.pickPortPair()
	default:
		n.vipRivals = n.opts.neighboursThatMayUse(portOf(n.BrokerAddr()) - vipDistance)
		if len(n.vipRivals) == 0 {
			n.warnWithoutVIP(n.openUsualVIP())
		}
	}
	return nil
}

// pickPortPair moves a broker port that the system chose, until the VIP port below it is free too.
func (n *Node) pickPortPair() error {
	err := n.openUsualVIP()
	for attempt := 1; err != nil && attempt < pairAttempts; attempt++ {
		other, listenErr := net.Listen("tcp", n.opts.BrokerAddr)
		if listenErr != nil {
			return fmt.Errorf("--broker-addr: %w", listenErr)
		}
		n.brokerPort.Close()
		n.brokerPort = other
		err = n.openUsualVIP()
	}
	n.warnWithoutVIP(err)
	return nil
}

func (n *Node) openUsualVIP() error {
	addr := *n.brokerPort.Addr().(*net.TCPAddr)
	addr.Port -= vipDistance
	if addr.Port < 1 {
		return errors.New("there is no port two below the broker's")
	}
	return n.vip.open(addr.String())
}

func (n *Node) warnWithoutVIP(cause error) {
	if cause != nil {
		n.opts.Logger.Warn("cannot open the VIP channel, which Java clients up to 4.5.0 and rocketmq-dashboard need: "+
			"free the port two below the broker's, or set --vip-addr", "error", cause)
	}
}

// neighboursThatMayUse returns the peer addresses of the members on this host that would listen on port
// if their ports were spaced like this node's. Taking it before they start would keep them from starting.
func (o *Options) neighboursThatMayUse(port int) (peers []string) {
	ownPeer := o.Peers[o.ID]
	for name, peer := range o.Peers {
		if name == o.ID || hostOf(peer) != hostOf(ownPeer) {
			continue
		}
		shift := portOf(peer) - portOf(ownPeer)
		for _, own := range []string{o.BrokerAddr, o.NamesrvAddr, o.HTTPAddr, ownPeer} {
			if portOf(own)+shift == port {
				peers = append(peers, peer)
			}
		}
	}
	return peers
}

func (n *Node) serveVIP() {
	if len(n.vipRivals) > 0 {
		n.opts.Logger.Warn("the VIP port may be another member's, so it opens only once that one runs: set --vip-addr to open it at once",
			"members", n.vipRivals)
		if !n.awaitListening(n.vipRivals) {
			return
		}
		n.warnWithoutVIP(n.openUsualVIP())
	}
	if port := n.vip.listener(); port != nil {
		n.brokers.Serve(n.transport.clients(port))
	}
}

// awaitListening waits until each peer address has accepted a connection, by when its node has its other ports.
// It returns false if this node stops first.
func (n *Node) awaitListening(peers []string) bool {
	for len(peers) > 0 {
		conn, err := net.DialTimeout("tcp", peers[0], time.Second)
		if err == nil {
			conn.Close()
			peers = peers[1:]
			continue
		}
		select {
		case <-time.After(neighbourPoll):
		case <-n.Done():
			return false
		}
	}
	return true
}

// hostOf and portOf are for addresses that have been checked or listened on.
func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

func portOf(addr string) int {
	_, text, _ := net.SplitHostPort(addr)
	port, _ := strconv.Atoi(text)
	return port
}
