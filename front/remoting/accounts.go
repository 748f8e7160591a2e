package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/accounts"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) listAccounts(who access.Principal, _ *remoting.Command) (*remoting.Command, error) {
	manager, err := s.subjects.Accounts.Manage(who, s.caller.Addr().String())
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(manager.List()), nil
}

func (s *session) putAccounts(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	manager, err := s.subjects.Accounts.Manage(who, s.caller.Addr().String())
	if err != nil {
		return nil, err
	}
	if len(request.Body) > accounts.MaxSize {
		return nil, accounts.ErrTooMany
	}
	var list []acl.Account
	if remoting.Unmarshal(request.Body, &list) != nil { // its error may quote a secret
		return nil, message.Errorf(message.Invalid, "the body is not a list of accounts in JSON")
	}
	return nil, manager.Put(list)
}

func (s *session) deleteAccount(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	manager, err := s.subjects.Accounts.Manage(who, s.caller.Addr().String())
	if err != nil {
		return nil, err
	}
	return nil, manager.Delete(remoting.DecodeName(request).Name)
}
