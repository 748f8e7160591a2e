package node

import (
	"crypto/tls"
	"fmt"
	"net"
	"strconv"

	"github.com/keelmq/keelmq/internal/secure"
)

// GRPCOff, as Options.GRPCAddr, turns gRPC off.
const GRPCOff = "off"

const (
	usualBrokerAddr = "127.0.0.1:10911"
	usualGRPCAddr   = "127.0.0.1:8081"
)

// grpcAddr returns the address to listen on for gRPC, or "".
func (o *Options) grpcAddr() string {
	switch {
	case o.GRPCAddr == GRPCOff:
		return ""
	case o.GRPCAddr == "" && o.BrokerAddr == usualBrokerAddr: // which only one node on a machine can have
		return usualGRPCAddr
	}
	return o.GRPCAddr
}

// listenGRPC fails the start only for an address that the operator chose. Many other programs use the usual port.
func (n *Node) listenGRPC() error {
	addr := n.opts.grpcAddr()
	if addr == "" {
		return nil
	}
	port, err := net.Listen("tcp", addr)
	switch {
	case err == nil:
		n.grpcPort = port
	case n.opts.GRPCAddr != "":
		return fmt.Errorf("--grpc-addr: %w", err)
	default:
		n.opts.Logger.Warn("cannot open the gRPC port, which RocketMQ 5 clients need: free it, or set --grpc-addr", "error", err)
	}
	return nil
}

// GRPCAddr returns the address that gRPC clients connect to, or "" if it is off.
func (n *Node) GRPCAddr() string {
	if n.grpcPort == nil {
		return ""
	}
	return n.grpcPort.Addr().String()
}

// advertisedGRPC returns the address for routes. A port on all interfaces has the host of the broker's.
func (n *Node) advertisedGRPC() string {
	addr := n.GRPCAddr()
	if addr != "" && net.ParseIP(hostOf(addr)).IsUnspecified() {
		return net.JoinHostPort(hostOf(n.opts.Advertise), strconv.Itoa(portOf(addr)))
	}
	return addr
}

// secureGRPC lets the gRPC port take TLS in every mode, since the Java and Go clients use it unless
// told otherwise. They verify nothing, so without a certificate one made on the spot will do.
func (n *Node) secureGRPC() error {
	if n.grpcPort == nil {
		return nil
	}
	var config *tls.Config
	if t := n.transport; t.certificate != nil {
		config = t.certificate.Server()
	} else if made, err := secure.Throwaway(n.opts.ID, hostOf(n.advertisedGRPC())); err == nil {
		config = made
	} else {
		return fmt.Errorf("making the gRPC port's certificate: %w", err)
	}
	config.NextProtos = []string{"h2"}
	n.grpcPort = n.transport.listenerWith(n.grpcPort, config, n.transport.mode == secure.Enforcing)
	return nil
}
