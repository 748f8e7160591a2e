package namesrv

import (
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// maxBrokersPerConn is far above the one broker that a connection really carries.
const maxBrokersPerConn = 64

// edge answers reads itself, and remembers which brokers have registered on its
// connection so that a new leader can tell when they hang up.
type edge struct {
	*Server
	hangUp func()

	mu      sync.Mutex
	brokers map[brokerKey]time.Time
	token   string // of the latest change
}

// Edge implements relay.Service.
func (s *Server) Edge(conn relay.Endpoint) relay.Edge {
	return &edge{Server: s, hangUp: conn.HangUp, brokers: map[brokerKey]time.Time{}}
}

func (e *edge) Arrive(request *remoting.Command) *remoting.Command {
	if err := e.opts.Gate.Admit(request); err != nil {
		if errors.Is(err, acl.ErrWrongKey) && !e.opts.Serving() {
			e.hangUp() // this replica may not have the account yet
			return relay.UnansweredReply(false)
		}
		return remoting.ErrorReply(err)
	}
	if request.Code == remoting.GetStatus {
		if err := e.authorize(request); err != nil {
			return remoting.ErrorReply(err)
		}
		return remoting.JSONReply(e.opts.Status())
	}
	read, isRead := reads[request.Code]
	if !isRead && writes[request.Code] == nil {
		return remoting.NotSupported(request.Code)
	}
	if isRead {
		e.group.CatchUp()
	}
	if !e.opts.Serving() {
		e.hangUp()
		return relay.UnansweredReply(false)
	}
	if !isRead {
		e.note(request)
		return nil
	}
	if err := e.authorize(request); err != nil { // by the accounts that CatchUp has brought
		return remoting.ErrorReply(err)
	}
	var reply *remoting.Command
	view := e.group.View()
	e.replica.View(func(state *fsm.State) { reply = read(tables{e.Server, state, view.Leader}, request.Fields) })
	return reply
}

func (e *edge) note(request *remoting.Command) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.token = request.Token
	switch key := keyOf(request); request.Code {
	case remoting.RegisterBroker, remoting.QueryDataVersion, remoting.BrokerHeartbeat:
		if len(e.brokers) < maxBrokersPerConn && checkNames(key.name) == nil && message.CheckAddr(key.addr) == nil {
			e.brokers[key] = time.Now()
		}
	case remoting.UnregisterBroker:
		delete(e.brokers, key)
	}
}

// Replay never registers: the last registration may have held only one topic.
func (e *edge) Replay() (replay []*remoting.Command) {
	e.mu.Lock()
	defer e.mu.Unlock()
	maps.DeleteFunc(e.brokers, func(_ brokerKey, at time.Time) bool { return time.Since(at) > e.opts.BrokerExpiry })
	for key := range e.brokers {
		beat := remoting.NewCommand(remoting.BrokerHeartbeat, remoting.Text("brokerName", key.name), remoting.Text("brokerAddr", key.addr))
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
