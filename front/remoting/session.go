package remotingfront

import (
	"context"
	"sync/atomic"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// session serves one connection during one leadership.
type session struct {
	*leader
	caller relay.Caller
	born   int64 // counted in sessions
	// who made the connection's latest request.
	who atomic.Pointer[acl.Caller]
	// ctx ends with the connection or the leadership, and releases held pulls.
	ctx    context.Context
	cancel context.CancelFunc
	// limits is the connection's part of the node's memory for serving requests.
	limits *admission.Client
	// conn and reader are what the subjects keep about the connection.
	conn   *groups.Conn
	reader *consuming.Reader
}

// Session implements relay.Service.
func (b *Broker) Session(lead *raftlog.Leadership, caller relay.Caller) relay.Session {
	limits := b.room.Client(caller)
	s := &session{
		leader: b.leaders.Get(lead), caller: caller, born: limits.ID(), limits: limits,
	}
	s.ctx, s.cancel = context.WithCancel(lead.Context())
	s.conn = s.subjects.Groups.Connect(s.born, s, b.room.Notes())
	s.reader = s.subjects.Consuming.Reader(s.ctx, s.conn, limits)
	return s
}

func (s *session) Handle(request *remoting.Command, responder relay.Responder) {
	if request.Code != remoting.Heartbeat && request.Code != remoting.EndSession { // those may be the node's own
		s.conn.Heard()
	}
	h, known := handlers[request.Code]
	switch {
	case s.lead.Context().Err() != nil:
		responder.Bounce()
	case !known:
		responder.Reply(remoting.NotSupported(request.Code))
	case s.refuses(h, request, responder):
	case h.async != nil:
		if len(request.Body) > largeBody || h.is(largeCommand) {
			s.room.LargeCommands.Acquire()
			defer s.room.LargeCommands.Release()
		}
		if err := h.async(s, request, responder); err != nil {
			relay.Respond(responder, nil, err)
		}
	case h.is(inOrder):
		s.respond(h, request, responder)
	default:
		s.spawn(h, request, responder)
	}
}

// spawn serves a request on its own goroutine, if there is room for one.
func (s *session) spawn(h handler, request *remoting.Command, responder relay.Responder) {
	cost, err := s.limits.Admit(request.Size())
	switch {
	case err == nil:
		go func() {
			defer s.limits.Dismiss(cost)
			s.respond(h, request, responder)
		}()
	case reactionTo(request, busy) != giveError: // the client could not be told
		s.respond(h, request, responder)
	default:
		relay.Respond(responder, nil, err)
	}
}

func (s *session) respond(h handler, request *remoting.Command, responder relay.Responder) {
	if h.is(barrier) {
		if err := s.lead.Barrier(); err != nil {
			relay.Respond(responder, nil, err)
			return
		}
	}
	serve := func() {
		reply, err := h.serve(s, request)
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

func noTopic(name string) error {
	return message.Errorf(message.NoTopic, "topic %.140q does not exist", name)
}
