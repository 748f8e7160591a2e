package relay

import (
	"errors"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// Respond gives a request its outcome. One that was not proposed goes to the next
// leader, and any other error without a code of its own is "outcome unknown".
func Respond(responder Responder, reply *remoting.Command, err error) {
	switch {
	case errors.Is(err, raftlog.ErrNotProposed):
		responder.Bounce()
	case errors.Is(err, raftlog.ErrUnknownOutcome):
		responder.Reply(remoting.ErrorReply(message.LeaderLost.Errorf(message.Failed, "%v", err)))
	case err != nil:
		responder.Reply(remoting.ErrorReply(err))
	case reply == nil:
		responder.Reply(remoting.OK())
	default:
		responder.Reply(reply)
	}
}
