package grpcfront

import (
	"context"
	"net/netip"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// The codes of the commands between a connection and its session. Unless said otherwise, a
// command's body is the call's request, and that of its reply the response.
const (
	codeSend remoting.Code = 1000 + iota
	codeEndTransaction
	codeRecall
	// codeFindTopic carries a v2.Resource, and returns its fsm.RoutedTopic.
	codeFindTopic
	// codeAnnounce carries a groups.Heartbeat, and returns the settings of its consumer's group.
	codeAnnounce
	// codeLeave carries a list of groups.Departure.
	codeLeave
	// codeCheckBack goes from the leader to the connection, with a half message's record.
	codeCheckBack
	codeAck
	codeChangeInvisible
	codeDeadLetter
	// codeReceive is that of a pull, since the relay must know that it may be held.
	codeReceive = remoting.PullMessage
)

// handler says how the leader serves one code. It has serve or async, which pass the
// principal on to the subject that checks its rights.
type handler struct {
	// serve returns the body of the reply.
	serve func(*session, access.Principal, *remoting.Command) ([]byte, error)
	// async responds by itself, now or later, unless it returns an error.
	async func(*session, access.Principal, *remoting.Command, relay.Responder) error
	// inOrder runs serve before any later command of the connection.
	inOrder bool
	// repeatable commands go to the next leader when their outcome is unknown.
	repeatable bool
}

var handlers = map[remoting.Code]handler{
	codeSend:            {async: (*session).send},
	codeEndTransaction:  {async: (*session).endTransaction, repeatable: true},
	codeRecall:          {serve: (*session).recall},
	codeFindTopic:       {serve: (*session).findTopic, repeatable: true},
	codeReceive:         {async: (*session).receive},
	codeAck:             {async: (*session).acknowledge, repeatable: true},
	codeChangeInvisible: {async: (*session).changeInvisible, repeatable: true},
	codeDeadLetter:      {serve: (*session).deadLetter, repeatable: true},
	codeAnnounce:        {serve: (*session).announce, inOrder: true, repeatable: true},
	codeLeave:           {serve: (*session).leave, inOrder: true, repeatable: true},
	remoting.EndSession: {serve: (*session).end, inOrder: true, repeatable: true},
}

// session serves one connection during one leadership.
type session struct {
	front    *Front
	lead     *raftlog.Leadership
	subjects *broker.Leader
	caller   relay.Caller
	// account made the connection's latest call.
	account atomic.Pointer[acl.Caller]
	// ctx ends with the connection or the leadership, and releases held receives.
	ctx      context.Context
	cancel   context.CancelFunc
	limits   *admission.Client
	conn     *groups.Conn
	consumer *popping.Consumer
}

// Session implements relay.Service.
func (f *Front) Session(lead *raftlog.Leadership, caller relay.Caller) relay.Session {
	s := &session{front: f, lead: lead, subjects: f.core.Leader(lead), caller: caller, limits: f.requests.Client(caller)}
	s.ctx, s.cancel = context.WithCancel(lead.Context())
	s.conn, _, s.consumer = s.subjects.Connect(s.ctx, s, s.limits, f.requests.Notes())
	return s
}

func (s *session) Handle(request *remoting.Command, responder relay.Responder) {
	h, known := handlers[request.Code]
	if s.lead.Context().Err() != nil {
		responder.Bounce()
		return
	}
	if !known {
		responder.Reply(remoting.NotSupported(request.Code))
		return
	}
	who, err := s.principal(request)
	switch {
	case err != nil:
	case h.async != nil:
		err = h.async(s, who, request, responder)
	case h.inOrder:
		s.respond(h, who, request, responder)
	default:
		err = s.spawn(request, func() { s.respond(h, who, request, responder) })
	}
	if err != nil {
		relay.Respond(responder, nil, err)
	}
}

// principal returns who makes a request. The end of a session is the node's own request, and has none.
func (s *session) principal(request *remoting.Command) (who access.Principal, err error) {
	if request.Code == remoting.EndSession {
		return who, nil
	}
	who, err = s.front.core.Rights.Principal(request.Token, s.conn.ID)
	if err == nil && s.account.Load() != who.Account() {
		s.account.Store(who.Account())
	}
	return who, err
}

// spawn serves a request on its own goroutine, if there is room for one.
func (s *session) spawn(request *remoting.Command, serve func()) error {
	cost, err := s.limits.Admit(request.Size())
	if err == nil {
		go func() {
			defer s.limits.Dismiss(cost)
			serve()
		}()
	}
	return err
}

func (s *session) respond(h handler, who access.Principal, request *remoting.Command, responder relay.Responder) {
	body, err := h.serve(s, who, request)
	if h.repeatable {
		err = raftlog.Repeatable(err)
	}
	relay.Respond(responder, remoting.OK().WithBody(body), err)
}

// replyWith wraps a response for the connection.
func replyWith(response proto.Message, fields ...remoting.Field) *remoting.Command {
	return remoting.OK(fields...).WithBody(encode(response))
}

// end releases the held receives and, if the client hung up, removes it wherever this was its last connection.
func (s *session) end(_ access.Principal, request *remoting.Command) ([]byte, error) {
	s.cancel()
	if request.Fields.Get("closed") != "true" {
		return nil, nil
	}
	return nil, s.conn.HungUp()
}

func (s *session) Detach() {
	s.cancel()
	s.conn.Detach()
}

// Addr, Principal, NotifyRebalance and Close implement groups.Client. gRPC consumers divide no queues.

func (s *session) Addr() netip.AddrPort   { return s.caller.Addr() }
func (s *session) NotifyRebalance(string) {}
func (s *session) Close()                 { s.caller.Close() }
func (s *session) Principal() access.Principal {
	return s.front.core.Rights.Of(s.account.Load(), s.conn.ID)
}
