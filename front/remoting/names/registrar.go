package names

import (
	"context"
	"time"

	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/namesrv"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	registerInterval = 30 * time.Second
	registerTimeout  = 5 * time.Second
	// registerRetry also paces the look at whether the node is serving.
	registerRetry = 250 * time.Millisecond
)

// registrar keeps this node registered with one other name server.
type registrar struct {
	service *Service
	addr    string
	signer  *remoting.Signer
	conn    *remoting.Conn
	// last is what the name server was last told on conn, and when.
	last     namesrv.Listing
	lastTime time.Time
}

// Register keeps this node in the routes of the name server at addr until ctx
// ends, and then takes it out.
func (s *Service) Register(ctx context.Context, addr string) {
	r := &registrar{service: s, addr: addr, signer: remoting.NewSigner(s.Gate.Admin)}
	defer r.withdraw()
	for failing := false; ; {
		view, changed := s.Group.View(), s.Group.Replica().Changed()
		err := r.update(ctx, view)
		if err != nil && ctx.Err() == nil && !failing {
			s.Server.Options().Logger.Warn("cannot register with a name server", "address", addr, "error", err)
		}
		failing = err != nil
		select {
		case <-view.Changed():
		case <-changed:
		case <-time.After(registerRetry):
		case <-ctx.Done():
			return
		}
	}
}

func (r *registrar) update(ctx context.Context, view *raftlog.View) error {
	if !r.service.Serving() {
		r.withdraw()
		return nil
	}
	server := r.service.Server
	listing, speaks := server.Listing(view)
	interval := min(registerInterval, server.Options().BrokerExpiry/4)
	if !speaks || r.connected() && listing == r.last && time.Since(r.lastTime) < interval {
		return nil
	}
	if view.Leadership != nil {
		if err := view.Leadership.Barrier(); err != nil {
			return nil //nolint:nilerr // deposed, which the next view shows
		}
	}
	if err := r.call(ctx, encodeRegistration(server.Registration(listing))); err != nil {
		return err
	}
	r.last, r.lastTime = listing, time.Now()
	return nil
}

func encodeRegistration(r fsm.RegisterBroker) *remoting.Command {
	body := remoting.Marshal(remoting.Registration{
		Table:         remoting.TopicTable{Topics: convert.WireTopics(r.Topics), Version: remoting.DataVersion(r.Broker.Version)},
		FilterServers: append([]string{}, r.Broker.FilterServers...),
	})
	header := remoting.RegisterBrokerHeader{
		Cluster: r.Cluster, Broker: remoting.BrokerHeader{Name: r.Name, Addr: r.Addr}, ID: r.Broker.ID, HAAddr: r.Broker.HAAddr,
		BodyChecksum: message.Checksum(body),
	}
	return remoting.NewCommand(remoting.RegisterBroker, header.Fields()...).WithBody(body)
}

func (r *registrar) connected() bool {
	if r.conn == nil {
		return false
	}
	select {
	case <-r.conn.Done():
		return false
	default:
		return true
	}
}

func (r *registrar) call(ctx context.Context, request *remoting.Command) error {
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	if !r.connected() {
		r.last = namesrv.Listing{}
		socket, err := r.service.Dial(ctx, "tcp", r.addr)
		if err != nil {
			return err
		}
		r.conn = remoting.Start(socket, nil)
	}
	reply, err := r.conn.Call(ctx, r.signer.Sign(request))
	if err != nil {
		r.conn.Close()
		return err
	}
	return reply.Err()
}

// withdraw closes the connection, on which name servers drop what was last
// registered through it. An unregister request would also drop a successor's
// entry under a shared address.
func (r *registrar) withdraw() {
	if r.conn != nil {
		r.conn.Close()
		r.conn = nil
	}
}
