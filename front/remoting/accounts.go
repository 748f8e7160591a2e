package remotingfront

import (
	"slices"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	maxAccounts = 10_000
	// maxAccountsSize bounds all accounts as JSON, so that one reply can list them.
	maxAccountsSize = 4 << 20
)

func (s *session) listAccounts(*remoting.Command) (*remoting.Command, error) {
	return remoting.JSONReply(acl.WithoutSecrets(s.replica.Accounts().Accounts())), nil
}

func (s *session) putAccounts(request *remoting.Command) (*remoting.Command, error) {
	var change fsm.ChangeAccounts
	if len(request.Body) > maxAccountsSize {
		return nil, errTooManyAccounts
	}
	if remoting.Unmarshal(request.Body, &change.Put) != nil { // its error may quote a secret
		return nil, message.Errorf(message.Invalid, "the body is not a list of accounts in JSON")
	}
	seen := map[string]bool{}
	for _, a := range change.Put {
		switch err := a.Check(); {
		case err != nil:
			return nil, err
		case a.AccessKey == s.gate.Admin.AccessKey:
			return nil, message.Errorf(message.Invalid, "%q is the built-in admin, which comes from each node's --admin-key", a.AccessKey)
		case seen[a.AccessKey]:
			return nil, message.Errorf(message.Invalid, "account %q is listed twice", a.AccessKey)
		}
		seen[a.AccessKey] = true
	}
	return nil, s.changeAccounts(request, change)
}

func (s *session) deleteAccount(request *remoting.Command) (*remoting.Command, error) {
	name := request.Fields.Get("name")
	if err := acl.CheckKey(name); err != nil {
		return nil, err
	}
	return nil, s.changeAccounts(request, fsm.ChangeAccounts{Delete: []string{name}})
}

var errTooManyAccounts = message.Errorf(message.Invalid,
	"a broker group has at most %d accounts, which take at most %d bytes as JSON", maxAccounts, maxAccountsSize)

func (s *session) changeAccounts(request *remoting.Command, change fsm.ChangeAccounts) error {
	s.changingAccounts.Lock()
	defer s.changingAccounts.Unlock()
	// The change before this one may have been the caller's own removal.
	if err := s.authorize(handlers[request.Code], request); err != nil {
		return err
	}
	after := s.replica.Accounts().With(change.Put, change.Delete...).Accounts()
	managed := s.gate.Admin.IsSet() || s.gate.AllowAnonymous || slices.ContainsFunc(after, func(a acl.Account) bool { return a.Role == acl.Admin })
	switch {
	case len(change.Put) > 0 && (len(after) > maxAccounts || len(remoting.Marshal(after)) > maxAccountsSize):
		return errTooManyAccounts
	case len(after) > 0 && !managed:
		return message.Errorf(message.Invalid, "nobody could manage the accounts after this: one of them must be an admin, unless the nodes have --admin-key")
	}
	results, err := s.lead.Do(fsm.Encode(change))
	switch {
	case err != nil:
		return err
	case results[0].Outcome == fsm.Stale:
		return message.Errorf(message.Conflict, "an account exists already, or has changed since it was read: nothing was stored")
	case results[0].Outcome == fsm.Done:
		var put []string
		for _, a := range change.Put {
			put = append(put, a.AccessKey)
		}
		s.logger.Info("changed the accounts", "stored", put, "deleted", change.Delete, "by", request.Token, "from", s.caller.Addr().String())
	}
	return s.subjects.Groups.EvictRevoked()
}
