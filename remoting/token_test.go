package remoting

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
)

func TestOnlyNodesExchangeTokens(t *testing.T) {
	pass := func(newSender, newReceiver func(net.Conn) *Conn) (got *Command, err error) {
		near, far := net.Pipe()
		sender, receiver := newSender(near), newReceiver(far)
		defer sender.Close()
		request := NewCommand(GetStatus, Text("a", "b")).WithBody([]byte("body"))
		request.Token, request.Remark = "7:shop", "a remark"
		require.NoError(t, sender.Notify(request))
		err = receiver.Serve(func(c *Command) {
			got = c
			receiver.Close()
		})
		return got, err
	}
	got, _ := pass(NewPeerConn, NewPeerConn)
	require.Equal(t, []string{"7:shop", "a remark", "b", "body"}, []string{got.Token, got.Remark, got.Fields.Get("a"), string(got.Body)})

	got, _ = pass(NewConn, NewPeerConn)
	require.Empty(t, got.Token, "a client is not told a token")

	got, err := pass(NewPeerConn, NewConn)
	require.Nil(t, got, "a client cannot bring one")
	require.ErrorIs(t, err, message.ErrMalformed)
}
