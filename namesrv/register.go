package namesrv

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/front/convert"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	registerInterval = 30 * time.Second
	registerTimeout  = 5 * time.Second
	// registerRetry also paces the look at whether the node is serving.
	registerRetry = 250 * time.Millisecond
)

// registrar keeps this node registered with one other name server. Each member
// registers itself, the leader as id 0, so that the group stays in the routes
// while it elects.
type registrar struct {
	*Server
	addr   string
	signer *remoting.Signer
	conn   *remoting.Conn
	// last is what the name server was last told on conn, and when.
	last     listing
	lastTime time.Time
	failing  bool
}

// listing is enough to tell whether a registration would say anything new.
type listing struct {
	id      int64
	version remoting.DataVersion
	filters string
}

// Register keeps this node in the routes of the name server at addr until ctx
// ends, and then takes it out.
func (s *Server) Register(ctx context.Context, addr string) {
	r := &registrar{Server: s, addr: addr, signer: remoting.NewSigner(s.opts.Gate.Admin)}
	defer r.withdraw()
	for {
		view, changed := s.group.View(), s.replica.Changed()
		err := r.update(ctx, view)
		if failing := err != nil && ctx.Err() == nil; failing && !r.failing {
			s.opts.Logger.Warn("cannot register with a name server", "address", addr, "error", err)
		}
		r.failing = err != nil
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
	if !r.opts.Serving() {
		r.withdraw()
		return nil
	}
	name := r.group.Name()
	if view.Leader == "" || view.Leader == name && view.Leadership == nil {
		return nil // what is listed stays until the election is over
	}
	now := listing{id: remoting.MasterID}
	var body remoting.Registration
	shared := false
	r.replica.View(func(state *fsm.State) {
		now.version, now.filters = remoting.DataVersion(state.TopicsVersion), string(remoting.Marshal(state.Routes.FilterServers))
		others := maps.Clone(state.Routes.Nodes)
		delete(others, name)
		shared = slices.Contains(slices.Collect(maps.Values(others)), r.opts.BrokerAddr)
	})
	// A RocketMQ 5 name server lets no older state take id 0 from a newer one.
	now.version.StateVersion = int64(view.Term)
	if view.Leadership == nil {
		// Under a shared address only the leader speaks, or id 0 would flip.
		if now.id = int64(1 + slices.Index(r.group.MemberNames(), name)); shared {
			return nil
		}
	}
	interval := min(registerInterval, r.opts.BrokerExpiry/4)
	if r.connected() && now == r.last && time.Since(r.lastTime) < interval {
		return nil
	}
	if view.Leadership != nil {
		if err := view.Leadership.Barrier(); err != nil {
			return nil //nolint:nilerr // deposed, which the next view shows
		}
	}
	r.replica.View(func(state *fsm.State) {
		body = remoting.Registration{Table: routedTopics(state), FilterServers: append([]string{}, state.Routes.FilterServers...)}
	})
	body.Table.Version.StateVersion = now.version.StateVersion
	request := r.request(remoting.RegisterBroker, now.id).WithBody(remoting.Marshal(body))
	request.Fields = append(request.Fields, remoting.Number("bodyCrc32", message.Checksum(request.Body)))
	if err := r.call(ctx, request); err != nil {
		return err
	}
	r.last, r.lastTime = now, time.Now()
	return nil
}

// routedTopics is the topics as routes must show them. That can change while their settings
// do not, and a RocketMQ name server reads a table only if its version differs.
func routedTopics(state *fsm.State) remoting.TopicTable {
	table := remoting.TopicTable{Topics: convert.WireTopics(state.TopicTable()), Version: remoting.DataVersion(state.TopicsVersion)}
	for name, topic := range state.Topics {
		config := topic.Config
		if readable := topic.Readable(); readable != config.ReadQueues {
			table.Version.Timestamp += int64(readable - config.ReadQueues)
			config.ReadQueues = readable
			table.Topics[name] = convert.WireTopic(config)
		}
	}
	return table
}

func (r *registrar) request(code remoting.Code, id int64) *remoting.Command {
	return remoting.NewCommand(code,
		remoting.Text("clusterName", r.opts.ClusterName), remoting.Text("brokerName", r.opts.BrokerName),
		remoting.Text("brokerAddr", r.opts.BrokerAddr), remoting.Number("brokerId", id),
		remoting.Text("haServerAddr", r.opts.BrokerAddr), remoting.Text("compressed", "false"))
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
		r.last = listing{}
		socket, err := r.opts.Dial(ctx, "tcp", r.addr)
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
