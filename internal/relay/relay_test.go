package relay

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// recorder is a Service whose sessions pass each request's remark on, and wait for the test to take it.
type recorder struct {
	entered chan struct{}
	handled chan string
}

type recording struct{ recorder }

func (recording) Edge(Endpoint) Edge { return nil }

func (r recording) Session(*raftlog.Leadership, Caller) Session { return r.recorder }

func (recorder) Detach() {}

func (r recorder) Handle(request *remoting.Command, _ Responder) {
	r.entered <- struct{}{}
	r.handled <- request.Remark
}

func newServer(service Service) *Server {
	return &Server{Service: service, Connections: admission.NewConnections(admission.PlanFor(1<<30), 1024, time.Minute, hclog.NewNullLogger())}
}

func socketPair(t *testing.T) (near, far net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	near, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { near.Close() })
	far, err = listener.Accept()
	require.NoError(t, err)
	return near, far
}

func TestANewChannelWaitsForTheConnectionsOldOne(t *testing.T) {
	r := recorder{entered: make(chan struct{}, 3), handled: make(chan string)}
	s := newServer(recording{r})
	send := func(remarks ...string) net.Conn {
		near, far := socketPair(t)
		var frames []byte
		for _, remark := range remarks {
			frames = remoting.AppendFrame(frames, &remoting.Command{Remark: remark})
		}
		_, err := near.Write(frames)
		require.NoError(t, err)
		go s.serveLocal(far, Origin{Node: "n1"}, nil)
		return near
	}
	old := send("old 1", "old 2")
	<-r.entered
	send("new")
	require.NoError(t, old.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err := old.Read(make([]byte, 1))
	require.ErrorContains(t, err, "EOF", "the old channel is closed")
	require.Equal(t, []string{"old 1", "old 2", "new"}, []string{<-r.handled, <-r.handled, <-r.handled})
}

func TestAnAbandonedChannelThatArrivesLateIsNotServed(t *testing.T) {
	r := recorder{entered: make(chan struct{}, 3), handled: make(chan string)}
	s := newServer(recording{r})
	open := func(attempt uint64) *remoting.Conn {
		near, far := socketPair(t)
		go s.serveChannel(far, opening{Node: "n1", Attempt: attempt}, func(Caller) Session { return r })
		return remoting.Start(near, nil)
	}
	current := open(2)
	require.NoError(t, current.Notify(&remoting.Command{Remark: "first"}))
	require.Equal(t, "first", <-r.handled)

	reply, err := open(1).Call(t.Context(), &remoting.Command{Remark: "abandoned"})
	require.NoError(t, err)
	require.Equal(t, codeBounced, reply.Code)
	require.NoError(t, current.Notify(&remoting.Command{Remark: "second"}))
	require.Equal(t, "second", <-r.handled)
}

func TestAConnectionDoesNotEndTheChannelOfAnotherFromTheSamePort(t *testing.T) {
	r := recorder{entered: make(chan struct{}, 3), handled: make(chan string)}
	s := newServer(recording{r})
	_, shared := socketPair(t)
	first, second := newClient(s, shared, nil), newClient(s, shared, nil)
	send := func(channel net.Conn, remark string) {
		_, err := channel.Write(remoting.AppendFrame(nil, &remoting.Command{Remark: remark}))
		require.NoError(t, err)
		require.Equal(t, remark, <-r.handled)
	}
	open := func(c *client) net.Conn {
		near, far := socketPair(t)
		go s.serveLocal(far, c.describe("n1"), nil)
		return near
	}
	channel := open(second)
	send(channel, "second")
	send(open(first), "first, late")
	require.NoError(t, channel.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, err := channel.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded, "it is still open")
}

func TestALateBounceIsNotHeldForAClientThatIsGone(t *testing.T) {
	s := newServer(recording{})
	_, socket := socketPair(t)
	c := newClient(s, socket, remoting.Start(socket, nil))
	c.steering, c.steered = &steering{client: c}, true
	c.steering.finish()
	c.settle(true, &request{Command: remoting.NewCommand(remoting.SendMessage), client: c})
	require.Zero(t, s.Connections.Relayed.Used())
}
