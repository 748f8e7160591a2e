package relay

import (
	"context"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Codes that appear only on upstream channels.
const (
	// codeBounced is the reply for Responder.Bounce.
	codeBounced remoting.Code = 9101
	// codeHangUp asks the relaying node to disconnect its client.
	codeHangUp remoting.Code = 9102
)

// callTimeout bounds the wait for a client's answer to the leader's request.
const callTimeout = 15 * time.Second

// link is the way to one leadership's Session.
type link interface {
	// send gives r its outcome, now or later.
	send(r *request)
	waitWritable()
	serves(*raftlog.View) bool
	term() uint64
	failed() <-chan struct{}
	// close may be called again.
	close()
}

// open returns a link to the view's leader, or nil if it cannot be had now.
func (c *client) open(v *raftlog.View) link {
	group := c.server.Group
	if v.Leadership != nil {
		return &localLink{leadership: v.Leadership, session: c.server.Service.Session(v.Leadership, c)}
	}
	if v.Leader == group.Name() || !c.server.Connections.AcceptsPeer() {
		return nil
	}
	socket, err := c.server.dial(v, c.describe(group.Name()))
	if err != nil {
		return nil
	}
	l := &remoteLink{upstream: c.server.peerConn(socket), leaderTerm: v.Term}
	go func() {
		c.server.ended(c.addr, l.upstream.Serve(func(command *remoting.Command) { c.fromLeader(l.upstream, command) }))
		c.review()
	}()
	return l
}

// describe names the connection to a leader, which keeps one channel for each name.
func (c *client) describe(node string) Origin {
	return Origin{Service: c.server.Name, Node: node, Client: c.addr, Serial: c.serial, Host: c.host}
}

type localLink struct {
	leadership *raftlog.Leadership
	session    Session
}

func (l *localLink) send(r *request)             { l.session.Handle(r.Command, r) }
func (l *localLink) waitWritable()               {}
func (l *localLink) serves(v *raftlog.View) bool { return v.Leadership == l.leadership }
func (l *localLink) term() uint64                { return l.leadership.Term() }
func (l *localLink) failed() <-chan struct{}     { return l.leadership.Context().Done() }
func (l *localLink) close()                      { l.session.Detach() }

type remoteLink struct {
	upstream   *remoting.Conn
	leaderTerm uint64
}

// send asks for a reply even to a one-way request, to learn whether it bounced.
func (l *remoteLink) send(r *request) {
	command := *r.Command
	command.Binary = true // cheaper for the leader
	size := 0
	if !isPull(&command) { // the leader bounds those, and may hold them for a minute
		size = command.Size()
	}
	r.client.forward(size)
	_, err := l.upstream.Go(&command, func(reply *remoting.Command, err error) {
		r.client.forward(-size)
		switch {
		case err != nil:
			r.lost()
		case reply.Code == codeBounced:
			r.Bounce()
		default:
			r.Reply(reply)
			r.client.WaitWritable()
		}
	})
	if err != nil {
		r.client.forward(-size)
		r.Bounce()
	}
}

func (l *remoteLink) waitWritable()               { l.upstream.WaitWritable() }
func (l *remoteLink) serves(v *raftlog.View) bool { return v.Leader != "" && v.Term == l.leaderTerm }
func (l *remoteLink) term() uint64                { return l.leaderTerm }
func (l *remoteLink) failed() <-chan struct{}     { return l.upstream.Done() }
func (l *remoteLink) close()                      { l.upstream.Close() }

// fromLeader passes the leader's request on to the client, and its answer back.
func (c *client) fromLeader(upstream *remoting.Conn, command *remoting.Command) {
	switch {
	case command.Code == codeHangUp:
		c.Close()
	case command.IsOneWay():
		_ = c.Notify(command) // a one-way request may be lost
	default:
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
			defer cancel()
			reply, err := c.Call(ctx, command)
			if err != nil {
				reply = remoting.ErrorReply(err)
			}
			upstream.Reply(command, reply)
		}()
	}
}
