package remotingfront

import (
	"context"
	"sync/atomic"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// largeBody is above what a request may bring without a slot for large commands.
const largeBody = 64 << 10

// session serves one connection during one leadership.
type session struct {
	front    *Front
	lead     *raftlog.Leadership
	subjects *broker.Leader

	caller relay.Caller
	// account made the connection's latest request.
	account atomic.Pointer[acl.Caller]
	// ctx ends with the connection or the leadership, and releases held pulls.
	ctx    context.Context
	cancel context.CancelFunc
	// limits is the connection's part of the node's memory for serving requests.
	limits *admission.Client
	// conn, reader and popper are what the subjects keep about the connection.
	conn   *groups.Conn
	reader *consuming.Reader
	popper *popping.Consumer
}

// Session implements relay.Service.
func (f *Front) Session(lead *raftlog.Leadership, caller relay.Caller) relay.Session {
	s := &session{front: f, lead: lead, subjects: f.core.Leader(lead), caller: caller, limits: f.requests.Client(caller)}
	s.ctx, s.cancel = context.WithCancel(lead.Context())
	s.conn, s.reader, s.popper = s.subjects.Connect(s.ctx, s, s.limits, f.requests.Notes())
	return s
}

func (s *session) Handle(request *remoting.Command, responder relay.Responder) {
	if request.Code != remoting.Heartbeat && request.Code != remoting.EndSession { // those may be the node's own
		s.conn.Heard()
	}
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
	if err == nil {
		err = s.keepNamespacesApart(who, request)
	}
	switch {
	case err != nil:
		relay.Respond(responder, nil, err)
	case h.async != nil:
		if len(request.Body) > largeBody || h.is(largeCommand) {
			s.front.requests.LargeCommands.Acquire()
			defer s.front.requests.LargeCommands.Release()
		}
		if err := h.async(s, who, request, responder); err != nil {
			relay.Respond(responder, nil, err)
		}
	case h.is(inOrder):
		s.respond(h, who, request, responder)
	default:
		s.spawn(h, who, request, responder)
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
func (s *session) spawn(h handler, who access.Principal, request *remoting.Command, responder relay.Responder) {
	cost, err := s.limits.Admit(request.Size())
	switch {
	case err == nil:
		go func() {
			defer s.limits.Dismiss(cost)
			s.respond(h, who, request, responder)
		}()
	case reactionTo(request, busy) != giveError: // the client could not be told
		s.respond(h, who, request, responder)
	default:
		relay.Respond(responder, nil, err)
	}
}

func (s *session) respond(h handler, who access.Principal, request *remoting.Command, responder relay.Responder) {
	if h.is(barrier) {
		if err := s.lead.Barrier(); err != nil {
			relay.Respond(responder, nil, err)
			return
		}
	}
	serve := func() {
		reply, err := h.serve(s, who, request)
		if h.is(repeatable) {
			err = raftlog.Repeatable(err)
		}
		relay.Respond(responder, reply, err)
	}
	if !h.is(largeReply) {
		serve()
		return
	}
	served := s.limits.LargeReply(s.ctx, serve)
	if !served {
		responder.Bounce()
	}
}
