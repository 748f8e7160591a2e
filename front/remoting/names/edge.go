package names

import (
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/namesrv"
	"github.com/keelmq/keelmq/remoting"
)

// maxBrokersPerConn is far above the one broker that a connection really carries.
const maxBrokersPerConn = 64

// edge answers reads itself, and remembers which brokers have registered on its
// connection so that a new leader can tell when they hang up.
type edge struct {
	service *Service
	hangUp  func()

	mu      sync.Mutex
	brokers map[remoting.BrokerHeader]time.Time
	token   string // of the latest request about a broker
}

// Edge implements relay.Service.
func (s *Service) Edge(conn relay.Endpoint) relay.Edge {
	return &edge{service: s, hangUp: conn.HangUp, brokers: map[remoting.BrokerHeader]time.Time{}}
}

func (e *edge) Arrive(request *remoting.Command) *remoting.Command {
	s := e.service
	if err := s.Gate.Admit(request); err != nil {
		if errors.Is(err, acl.ErrWrongKey) && !s.Serving() {
			return e.dismiss() // this replica may not have the account yet
		}
		return remoting.ErrorReply(err)
	}
	h, known := handlers[request.Code]
	if !known {
		return remoting.NotSupported(request.Code)
	}
	if h.read != nil && !h.anyTime {
		s.Group.CatchUp() // which brings the accounts too
	}
	switch {
	case h.anyTime:
		return s.readAlone(h, request)
	case !s.Serving():
		return e.dismiss()
	case h.read != nil:
		return s.read(h, request)
	case h.arrive != nil:
		e.mu.Lock()
		defer e.mu.Unlock()
		e.token = request.Token
		h.arrive(e, brokerOf(request))
	}
	return nil
}

// readAlone is read on a node whose accounts may be out of date.
func (s *Service) readAlone(h handler, request *remoting.Command) *remoting.Command {
	role, err := s.Gate.Vouch(acl.IsBuiltIn(request.Token))
	if err != nil {
		return remoting.ErrorReply(err)
	}
	if who, err := s.Gate.Caller(request.Token); err == nil && who.Needs(role) != nil {
		return remoting.ErrorReply(message.Errorf(message.Unavailable, "this node has no leader, and meanwhile answers only monitors and admins"))
	}
	return s.read(h, request)
}

func (s *Service) read(h handler, request *remoting.Command) *remoting.Command {
	who, err := s.principal(request)
	if err != nil {
		return remoting.ErrorReply(err)
	}
	reply, err := h.read(s, who, request)
	if err != nil {
		return remoting.ErrorReply(err)
	}
	return reply
}

func (e *edge) dismiss() *remoting.Command {
	e.hangUp()
	return relay.UnansweredReply(false)
}

// brokerOf returns names that do not keep the request's frame in memory.
func brokerOf(request *remoting.Command) remoting.BrokerHeader {
	h := remoting.DecodeBroker(request)
	return remoting.BrokerHeader{Name: strings.Clone(h.Name), Addr: strings.Clone(h.Addr)}
}

func (e *edge) remember(broker remoting.BrokerHeader) {
	if len(e.brokers) < maxBrokersPerConn && len(broker.Name) <= namesrv.MaxName && message.CheckAddr(broker.Addr) == nil {
		e.brokers[broker] = time.Now()
	}
}

func (e *edge) forget(broker remoting.BrokerHeader) { delete(e.brokers, broker) }

// Replay never registers: the last registration may have held only one topic.
func (e *edge) Replay() (replay []*remoting.Command) {
	e.mu.Lock()
	defer e.mu.Unlock()
	expiry := e.service.Server.Options().BrokerExpiry
	maps.DeleteFunc(e.brokers, func(_ remoting.BrokerHeader, at time.Time) bool { return time.Since(at) > expiry })
	for broker := range e.brokers {
		beat := remoting.NewCommand(remoting.BrokerHeartbeat, broker.Fields()...)
		beat.Token = e.token
		replay = append(replay, beat)
	}
	return replay
}

// Repeatable is always true: each change sets a value, whatever it was.
func (e *edge) Repeatable(*remoting.Command) bool { return true }

func (e *edge) Deadline(*remoting.Command) time.Duration { return 0 }

// Failed passes each error on: after any failed lookup, every client keeps the route that it has.
func (e *edge) Failed(_ *remoting.Command, failure relay.Failure) (reply *remoting.Command, carry bool) {
	return failure.Reply, false
}
