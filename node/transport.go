package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/internal/secure"
)

// Transport is how a node's connections are protected. The zero value is plain.
type Transport struct {
	// ClusterKeyFile holds the secret that members prove to each other.
	ClusterKeyFile string
	// TLSMode is for the broker, the name server, gRPC and the HTTP port. It defaults to
	// enforcing if there is a certificate.
	TLSMode secure.Mode
	// TLSCertFile and TLSKeyFile are read again when they change.
	TLSCertFile, TLSKeyFile string
	// TLSCAFile verifies the servers that this node calls as a client, in place of
	// the system's authorities.
	TLSCAFile string
	// NamesrvTLS makes the registration with other name servers use TLS.
	NamesrvTLS bool
}

// Mode returns the TLS mode in effect.
func (t Transport) Mode() secure.Mode {
	if t.TLSCertFile != "" {
		return cmp.Or(t.TLSMode, secure.Enforcing)
	}
	return cmp.Or(t.TLSMode, secure.Disabled)
}

// exposed returns each of the client ports that other machines may reach, as its flag and address.
func exposed(broker, vip, grpc, namesrv, web string) (ports []string) {
	all := [][2]string{{"--broker-addr", broker}, {"--namesrv-addr", namesrv}, {"--http-addr", web}}
	if vip != "" && vip != VIPOff {
		all = append(all, [2]string{"--vip-addr", vip})
	}
	if grpc != "" {
		all = append(all, [2]string{"--grpc-addr", grpc})
	}
	for _, port := range all {
		if !secure.Loopback(port[1]) {
			ports = append(ports, fmt.Sprintf("%s %q", port[0], port[1]))
		}
	}
	return ports
}

// checkExposure refuses to be open to other machines by accident.
func (o *Options) checkExposure(ports, peers []string) error {
	var faults []error
	if len(ports) > 0 && !o.Admin.IsSet() && !o.AllowAnonymous {
		faults = append(faults, fmt.Errorf(`%s is not on loopback, and the node has no credentials: run "keelmq init" to make them, `+
			`or pass --allow-anonymous to give every right to anyone who can connect`, ports[0]))
	}
	if i := slices.IndexFunc(peers, func(addr string) bool { return !secure.Loopback(addr) }); i >= 0 && o.ClusterKeyFile == "" {
		faults = append(faults, fmt.Errorf(`--peers %q is not on loopback, and the node has no cluster key: run "keelmq init" to make one, `+
			`for --cluster-key-file`, peers[i]))
	}
	return errors.Join(faults...)
}

func (o *Options) checkTransport() error {
	_, err := o.loadTransport()
	return errors.Join(err, o.checkExposure(exposed(o.BrokerAddr, o.VIPAddr, o.grpcAddr(), o.NamesrvAddr, o.HTTPAddr), slices.Sorted(maps.Values(o.Peers))))
}

// protect checks where the ports really are, before any of them accepts, and loads the keys.
func (n *Node) protect() (err error) {
	ports := exposed(n.BrokerAddr(), n.VIPAddr(), n.GRPCAddr(), n.NamesrvAddr(), n.HTTPAddr())
	var peers []string
	if n.opts.PeerListener != nil {
		peers = append(peers, n.opts.PeerListener.Addr().String())
	}
	if err := n.opts.checkExposure(ports, peers); err != nil {
		return err
	}
	if len(ports) > 0 && n.opts.Mode() == secure.Disabled {
		n.opts.Logger.Warn("clients' traffic and the console's login cross the network unencrypted: see --tls-cert-file")
	}
	if n.transport, err = n.opts.loadTransport(); err != nil {
		return err
	}
	return n.secureGRPC()
}

// transport is a Transport with its files read.
type transport struct {
	mode        secure.Mode
	key         *secure.ClusterKey
	certificate *secure.Certificate
	trust       *tls.Config
	logger      hclog.Logger
}

func (o *Options) loadTransport() (_ *transport, err error) {
	t := &transport{mode: o.Mode(), logger: o.Logger}
	if err := t.mode.Check(); err != nil {
		return nil, fmt.Errorf("--tls-mode: %w", err)
	}
	switch {
	case (t.mode != secure.Disabled || o.TLSMode == "" && o.TLSKeyFile != "") && (o.TLSCertFile == "" || o.TLSKeyFile == ""):
		return nil, errors.New(`TLS needs both --tls-cert-file and --tls-key-file: "keelmq init" makes them`)
	case t.mode != secure.Disabled:
		if t.certificate, err = secure.LoadCertificate(o.TLSCertFile, o.TLSKeyFile, t.reloaded); err != nil {
			return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
		}
	}
	if t.trust, err = secure.Trusting(o.TLSCAFile); err != nil {
		return nil, fmt.Errorf("--tls-ca-file: %w", err)
	}
	if o.ClusterKeyFile != "" {
		if t.key, err = secure.ReadClusterKey(o.ClusterKeyFile); err != nil {
			return nil, fmt.Errorf("--cluster-key-file: %w", err)
		}
	}
	return t, nil
}

func (t *transport) reloaded(err error) {
	if err != nil {
		t.logger.Error("keeping the old certificate, since the new one cannot be used", "error", err)
	} else {
		t.logger.Info("reloaded the certificate")
	}
}

// clients returns port as the broker and the name server accept from it.
func (t *transport) clients(port net.Listener) net.Listener {
	return t.listener(port, t.mode == secure.Enforcing)
}

func (t *transport) listener(port net.Listener, enforce bool) net.Listener {
	if t.mode == secure.Disabled {
		return port // a handshake reads as a frame that is too long
	}
	return t.listenerWith(port, t.certificate.Server(), enforce)
}

func (t *transport) listenerWith(port net.Listener, config *tls.Config, enforce bool) net.Listener {
	pace := &rate.Sometimes{Interval: 10 * time.Second}
	return &secure.Listener{
		Listener: port, Config: config, Enforce: enforce, Patience: secure.HandshakeTimeout,
		Refused: func(client net.Addr, cause error) {
			pace.Do(func() { t.logger.Warn("refused a client", "from", client, "port", port.Addr(), "cause", cause) })
		},
	}
}

type acceptedKey struct{}

// serveWeb serves the HTTP port. Health checks stay plain in every mode: they
// carry nothing, and many balancers know no other kind.
func (t *transport) serveWeb(web *http.Server, port net.Listener) error {
	pages := web.Handler
	web.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, acceptedKey{}, conn)
	}
	web.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, ok := r.Context().Value(acceptedKey{}).(*secure.Accepted); ok {
			r.TLS = conn.TLS()
		}
		if t.mode == secure.Enforcing && r.TLS == nil && r.URL.Path != "/healthz" && r.URL.Path != "/readyz" {
			http.Error(w, "this port enforces TLS: use https://", http.StatusForbidden)
			return
		}
		pages.ServeHTTP(w, r)
	})
	return web.Serve(t.listener(port, false))
}

// dialNamesrv opens the connections for registering with other name servers.
func (n *Node) dialNamesrv() secure.DialFunc {
	if n.opts.NamesrvTLS {
		return secure.Over(new(net.Dialer).DialContext, n.transport.trust)
	}
	return new(net.Dialer).DialContext
}

// dialAsClient opens the console's connections. The node's certificate need not
// name the addresses that it listens on, so it knows itself by the certificate.
func (n *Node) dialAsClient(ctx context.Context, network, addr string) (net.Conn, error) {
	var config *tls.Config
	if t := n.transport; t.mode == secure.Enforcing {
		switch addr {
		case n.opts.Advertise:
			config, addr = t.certificate.Self(), n.BrokerAddr()
		case n.NamesrvAddr():
			config = t.certificate.Self()
		default:
			config = t.trust
		}
	}
	return secure.Over(new(net.Dialer).DialContext, config)(ctx, network, addr)
}
