package client_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/keelmq/keelmq/remoting"
)

// tap is a dialer that passes each request through a rule on its way to the real server.
type tap struct {
	rule  atomic.Pointer[func(*exchange)]
	dials list[string]
}

// exchange is one request. A rule that neither forwards nor answers it loses it.
type exchange struct {
	*remoting.Command
	addr           string
	client, server *remoting.Conn
}

func (t *tap) set(rule func(*exchange)) { t.rule.Store(&rule) }

// onSends applies rule to the n-th send request, from 1, and forwards all else.
func (t *tap) onSends(rule func(n int, x *exchange)) {
	var sends atomic.Int32
	t.set(func(x *exchange) {
		if x.Code == remoting.SendMessageV2 || x.Code == remoting.SendBatchMessage {
			rule(int(sends.Add(1)), x)
		} else {
			x.forward()
		}
	})
}

// holdFirstSend keeps the first send back until release is called, and applies rule to later ones.
func (t *tap) holdFirstSend(rule func(*exchange)) (held <-chan struct{}, release func()) {
	arrived, first := make(chan struct{}), new(*exchange)
	t.onSends(func(n int, x *exchange) {
		if n == 1 {
			*first = x
			close(arrived)
		} else {
			rule(x)
		}
	})
	return arrived, func() {
		<-arrived
		(*first).forward()
	}
}

func (x *exchange) forward() { x.forwardThen(x.reply) }

func (x *exchange) forwardThen(then func(*remoting.Command)) {
	_, _ = x.server.Go(x.Command, func(reply *remoting.Command, err error) { // a lost server closes the client too
		if err == nil {
			then(reply)
		}
	})
}

func (x *exchange) reply(reply *remoting.Command) { x.client.Reply(x.Command, reply) }

func (x *exchange) refuse(code remoting.Code) {
	x.reply(remoting.ErrorReply(remoting.Errorf(code, "the tap says no")))
}

func (t *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	t.dials.add(addr)
	near, far := net.Pipe()
	client, server := remoting.NewConn(far), remoting.NewConn(socket)
	hangUp := sync.OnceFunc(func() {
		client.Close()
		server.Close()
	})
	go func() {
		defer hangUp()
		_ = client.Serve(func(request *remoting.Command) {
			x := &exchange{request, addr, client, server}
			if rule := t.rule.Load(); rule != nil && *rule != nil {
				(*rule)(x)
			} else {
				x.forward()
			}
		})
	}()
	go func() {
		defer hangUp()
		_ = server.Serve(func(request *remoting.Command) { (&exchange{request, addr, server, client}).forward() })
	}()
	return near, nil
}
