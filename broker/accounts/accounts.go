// Package accounts lets admins list, store and delete a broker group's accounts.
//
// Invariants:
//   - Changes are checked one at a time, each against the result of the one before.
//   - Somebody is always left who can manage the accounts.
//   - A change is reported as done only once the consumers that lost a right are out of their groups.
//   - No secret leaves, in a result, an error or the log of events.
package accounts

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	maxAccounts = 10_000
	// MaxSize bounds all accounts as JSON, so that one reply can list them.
	MaxSize = 4 << 20
)

// ErrTooMany is the refusal of accounts beyond those limits.
var ErrTooMany = message.Errorf(message.Invalid,
	"a broker group has at most %d accounts, which take at most %d bytes as JSON", maxAccounts, MaxSize)

// Options is what Accounts needs of its node.
type Options struct {
	// BuiltInAdmin is the access key of --admin-key, if any.
	BuiltInAdmin   string
	AllowAnonymous bool
	// EvictRevoked removes the consumers whose accounts could no longer join as they did.
	EvictRevoked func() error
	Logger       hclog.Logger
}

// Accounts serves one leadership.
type Accounts struct {
	lead     *raftlog.Leadership
	replica  *fsm.Replica
	opts     Options
	changing sync.Mutex
}

// New returns the Accounts of a leadership.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Accounts {
	return &Accounts{lead: lead, replica: replica, opts: opts}
}

// Manager acts for one admin's request.
type Manager struct {
	accounts *Accounts
	who      access.Principal
	from     string
}

// Manage is the only way to a Manager, and takes an admin. from is the admin's address, for the log of events.
func (a *Accounts) Manage(who access.Principal, from string) (Manager, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return Manager{}, err
	}
	return Manager{a, who, from}, nil
}

// List returns the accounts without their secrets.
func (m Manager) List() []acl.Account {
	return acl.WithoutSecrets(m.accounts.replica.Accounts().Accounts())
}

// Put stores all of some accounts, or none. Each must quote the version that it replaces.
func (m Manager) Put(accounts []acl.Account) error {
	seen := map[string]bool{}
	for _, a := range accounts {
		switch err := a.Check(); {
		case err != nil:
			return err
		case a.AccessKey == m.accounts.opts.BuiltInAdmin:
			return message.Errorf(message.Invalid, "%q is the built-in admin, which comes from each node's --admin-key", a.AccessKey)
		case seen[a.AccessKey]:
			return message.Errorf(message.Invalid, "account %q is listed twice", a.AccessKey)
		}
		seen[a.AccessKey] = true
	}
	return m.change(fsm.ChangeAccounts{Put: accounts})
}

// Delete removes an account, if it exists.
func (m Manager) Delete(accessKey string) error {
	if err := acl.CheckKey(accessKey); err != nil {
		return err
	}
	return m.change(fsm.ChangeAccounts{Delete: []string{accessKey}})
}

func (m Manager) change(change fsm.ChangeAccounts) error {
	a := m.accounts
	a.changing.Lock()
	defer a.changing.Unlock()
	who, err := m.who.Current() // the change before this one may have been the admin's own removal
	if err == nil {
		err = who.Needs(acl.Admin)
	}
	if err == nil {
		err = a.check(change)
	}
	if err != nil {
		return err
	}
	results, err := a.lead.Do(fsm.Encode(change))
	switch {
	case err != nil:
		return err
	case results[0].Outcome == fsm.Stale:
		return message.Errorf(message.Conflict, "an account exists already, or has changed since it was read: nothing was stored")
	case results[0].Outcome == fsm.Done:
		var stored []string
		for _, account := range change.Put {
			stored = append(stored, account.AccessKey)
		}
		a.opts.Logger.Info("changed the accounts", "stored", stored, "deleted", change.Delete, "by", who.Token(), "from", m.from)
	}
	return a.opts.EvictRevoked()
}

// check judges the accounts as they would be after a change.
func (a *Accounts) check(change fsm.ChangeAccounts) error {
	after := a.replica.Accounts().With(change.Put, change.Delete...).Accounts()
	encoded, err := json.Marshal(after)
	hasAdmin := slices.ContainsFunc(after, func(account acl.Account) bool { return account.Role == acl.Admin })
	switch {
	case len(change.Put) > 0 && (len(after) > maxAccounts || len(encoded) > MaxSize):
		return ErrTooMany
	case len(after) > 0 && !hasAdmin && a.opts.BuiltInAdmin == "" && !a.opts.AllowAnonymous:
		return message.Errorf(message.Invalid, "nobody could manage the accounts after this: one of them must be an admin, unless the nodes have --admin-key")
	}
	return err
}
