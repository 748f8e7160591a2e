package remotingfront

import (
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) sendBack(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodeSendBack(request)
	if err != nil {
		return rightsFirst(who.MayBeIn(h.Group), err)
	}
	back := producing.SendBack{Group: h.Group, Position: h.Position, Level: h.Level, RetryLimit: h.RetryLimit, Host: s.caller.Host()}
	return s.subjects.Producing.SendBack(who, back, func(err error) { relay.Respond(responder, nil, err) })
}

func (s *session) redrive(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, err := remoting.DecodeRedrive(request)
	if err != nil {
		return nil, rightsFirst(who.MayRead(message.DeadLetterPrefix+h.Group), err)
	}
	count, next, err := s.subjects.Producing.Redrive(who, h.Group, h.Queue, h.Before)
	return remoting.OK(remoting.RedrivenHeader{Count: count, Next: next}.Fields()...), err
}
