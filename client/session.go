package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// session is one identity towards the brokers, with a link to each group that it
// has used. Set the function fields and hello before the first call.
type session struct {
	client *Client
	id     string
	tasks  *tasks
	// hello opens each connection and keeps it alive.
	hello *remoting.Command
	// serve handles a broker's request. It must not block.
	serve       func(*remoting.Conn, *remoting.Command)
	reconnected func()

	mu    sync.Mutex
	links map[string]*link
}

func newSession(c *Client) *session {
	host, _ := os.Hostname() // it only helps an operator to find the process
	return &session{
		client: c, tasks: newTasks(c.tasks.ctx), links: map[string]*link{},
		id:    fmt.Sprintf("%s@%d#%s", host, os.Getpid(), rand.Text()[:12]),
		hello: ping(), serve: refuse, reconnected: func() {},
	}
}

// ping is a request that any broker answers from memory.
func ping() *remoting.Command {
	return remoting.NewCommand(remoting.GetMinOffset, remoting.QueueHeader{Topic: message.TemplateTopic}.Fields()...)
}

func (s *session) link(broker string) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.links[broker]
	if l == nil {
		l = &link{session: s, broker: broker, wanted: newSignal(), changed: make(chan struct{})}
		s.links[broker] = l
		s.tasks.start(l.run)
	}
	return l
}

// call sends a request that is harmless to repeat to a broker group.
func (s *session) call(ctx context.Context, broker string, request *remoting.Command) (*remoting.Command, error) {
	l := s.link(broker)
	return s.client.retry(ctx, func(ctx context.Context) (*remoting.Command, error) {
		reply, _, err := l.try(ctx, request, attemptTimeout)
		return reply, err
	})
}

// offset makes a call whose answer is an offset.
func (s *session) offset(ctx context.Context, broker string, code remoting.Code, header remoting.Fields) (int64, error) {
	reply, err := s.call(ctx, broker, remoting.NewCommand(code, header...))
	if err != nil {
		return 0, err
	}
	return remoting.DecodeOffsetReply(reply)
}

func offsetIn(reply *remoting.Command, field string) (int64, error) {
	fields := reply.Reader()
	offset := fields.Int64(field)
	return offset, fields.Err
}

// leave tells the brokers, within patience, that the session ends. The closed
// connection says so too, but nobody hears that during an election.
func (s *session) leave(groups remoting.UnregisterHeader, patience time.Duration) {
	s.mu.Lock()
	brokers := slices.Collect(maps.Keys(s.links))
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.tasks.ctx, patience)
	defer cancel()
	groups.ClientID = s.id
	request := remoting.NewCommand(remoting.UnregisterClient, groups.Fields()...)
	_ = inParallel(brokers, func(broker string) error { // at worst the member expires
		_, err := s.call(ctx, broker, request)
		return err
	})
}
