package broker

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxPending bounds one connection's requests that wait on their own
	// goroutine, held pulls above all. More get code 2.
	maxPending = 16384
	// maxReading bounds one connection's pages in memory, should it stop reading.
	maxReading = 4
)

// session serves one connection during one leadership.
type session struct {
	*leader
	caller remoting.Caller
	// who made the connection's latest request.
	who atomic.Pointer[acl.Caller]
	// ctx ends with the connection or the leadership, and releases held pulls.
	ctx     context.Context
	cancel  context.CancelFunc
	pending atomic.Int32
	reading chan struct{}

	mu sync.Mutex
	// clientIDs is, by group, the member that heartbeats on this connection.
	clientIDs map[string]string
	filters   map[string]compiled // by group and topic
	// told is the index of the last reset that the client was given for each queue.
	told map[groupQueue]uint64
}

// Session implements relay.Service.
func (b *Broker) Session(lead *raftlog.Leadership, caller remoting.Caller) remoting.Session {
	s := &session{
		leader: b.leaders.Get(lead), caller: caller, reading: make(chan struct{}, maxReading),
		clientIDs: map[string]string{}, filters: map[string]compiled{}, told: map[groupQueue]uint64{},
	}
	s.ctx, s.cancel = context.WithCancel(lead.Context())
	return s
}

func (s *session) Handle(request *remoting.Command, responder remoting.Responder) {
	h, known := handlers[request.Code]
	switch {
	case s.lead.Context().Err() != nil:
		responder.Bounce()
	case !known:
		responder.Reply(remoting.NotSupported(request.Code))
	case s.refuses(h, request, responder):
	case h.async != nil:
		if err := h.async(s, request, responder); err != nil {
			raftlog.Respond(responder, nil, err)
		}
	case h.inOrder:
		s.respond(h, request, responder)
	default:
		s.spawn(responder, func() { s.respond(h, request, responder) })
	}
}

func (s *session) respond(h handler, request *remoting.Command, responder remoting.Responder) {
	var reply *remoting.Command
	var err error
	if h.barrier {
		err = s.lead.Barrier()
	}
	if err == nil {
		reply, err = h.serve(s, request)
	}
	if h.repeatable {
		err = raftlog.Repeatable(err)
	}
	raftlog.Respond(responder, reply, err)
}

func (s *session) spawn(responder remoting.Responder, serve func()) {
	if s.pending.Add(1) > maxPending {
		s.pending.Add(-1)
		raftlog.Respond(responder, nil, remoting.Errorf(remoting.SystemBusy, "this connection already has %d requests waiting", maxPending))
		return
	}
	go func() {
		defer s.pending.Add(-1)
		serve()
	}()
}

func noTopic(name string) error {
	return remoting.Errorf(remoting.TopicNotExist, "topic %.140q does not exist", name)
}
