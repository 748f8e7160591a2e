package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// rule says whether an account that is no admin may make a request.
type rule func(s *session, who access.Principal, request *remoting.Command) error

// refuses answers a request that its caller may not make, and reports whether it did.
func (s *session) refuses(h handler, request *remoting.Command, responder relay.Responder) bool {
	err := s.authorize(h, request)
	if err == nil {
		err = s.keepNamespacesApart(request)
	}
	if err == nil {
		return false
	}
	relay.Respond(responder, nil, err)
	return true
}

// principal returns who makes a request.
func (s *session) principal(request *remoting.Command) (access.Principal, error) {
	who, err := s.core.Rights.Principal(request.Token, s.born)
	if err == nil && s.who.Load() != who.Account() {
		s.who.Store(who.Account())
	}
	return who, err
}

// latest returns who made the connection's latest request.
func (s *session) latest() access.Principal { return s.core.Rights.Of(s.who.Load(), s.born) }

// authorize says whether a request's principal may make it.
func (s *session) authorize(h handler, request *remoting.Command) error {
	if request.Code == remoting.EndSession { // no client can send it
		return nil
	}
	who, err := s.principal(request)
	switch {
	case err != nil, who.Token() == "": // there are no accounts
		return err
	case h.rule == nil:
		return s.gate.Refuse(message.Errorf(message.Forbidden, "no rule allows request code %d", request.Code))
	case who.IsAdmin():
		return nil
	}
	return h.rule(s, who, request)
}

// byHandler is the rule of a request whose handler checks the rights itself: a message's
// topic once it has read it, or each group of a heartbeat, so that one refusal does not
// cost a client its others.
func byHandler(*session, access.Principal, *remoting.Command) error { return nil }

func needs(role acl.Role) rule {
	return func(_ *session, who access.Principal, _ *remoting.Command) error { return who.Needs(role) }
}

func seesTopic(_ *session, who access.Principal, request *remoting.Command) error {
	return who.MaySeeTopic(request.Fields.Get("topic"))
}

func seesGroup(groupField string) rule {
	return func(_ *session, who access.Principal, request *remoting.Command) error {
		return who.MaySeeGroup(request.Fields.Get(groupField), request.Fields.Get("topic"))
	}
}
