package remoting

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestConnMatchesRepliesInAnyOrderAndFailsTheRest(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	client, err := Dial(t.Context(), listener.Addr().String(), func(c *Conn, request *Command) { c.Reply(request, OK(Text("from", "client"))) })
	require.NoError(t, err)
	socket, err := listener.Accept()
	require.NoError(t, err)
	server, requests := NewConn(socket), make(chan *Command, 3)
	go server.Serve(func(request *Command) { requests <- request }) //nolint:errcheck // it ends with the close below

	outcomes := make(chan string, 3)
	for _, name := range []string{"a", "b", "c"} {
		request := NewCommand(SendMessage).WithBody([]byte(name))
		request.Binary = name == "b"
		_, err := client.Go(request, func(reply *Command, err error) {
			if err != nil {
				outcomes <- name + " failed"
			} else if reply.Binary == request.Binary {
				outcomes <- name + " got " + string(reply.Body)
			}
		})
		require.NoError(t, err)
	}
	a, b := <-requests, <-requests
	server.Reply(b, OK().WithBody(b.Body))
	server.Reply(a, OK().WithBody(a.Body))
	reply, err := server.Call(t.Context(), NewCommand(CheckTransaction))
	require.NoError(t, err)
	require.Equal(t, "client", reply.Fields.Get("from"))
	server.Close()
	require.Equal(t, []string{"b got b", "a got a", "c failed"}, []string{<-outcomes, <-outcomes, <-outcomes})
	_, err = client.Go(NewCommand(SendMessage), nil)
	require.ErrorIs(t, err, ErrClosed)
}
