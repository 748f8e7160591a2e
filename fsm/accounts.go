package fsm

import (
	"cmp"
	"encoding/json"

	"github.com/keelmq/keelmq/acl"
)

// Accounts returns the accounts as of the last entry applied. It takes no lock.
func (r *Replica) Accounts() *acl.Table { return r.accounts.Load() }

// ChangeAccounts stores and removes accounts: all of them, or none if one of Put
// does not quote the version that it replaces.
type ChangeAccounts struct {
	Put    []acl.Account `json:"put,omitempty"`
	Delete []string      `json:"delete,omitempty"`
}

func (ChangeAccounts) kind() kind { return kindChangeAccounts }

func (c ChangeAccounts) apply(a *applier) Outcome {
	var put []acl.Account
	for _, account := range c.Put {
		var old acl.Account
		if found := a.Accounts.Find(account.AccessKey); found != nil {
			old = found.Account
		}
		switch account.SecretKey = cmp.Or(account.SecretKey, old.SecretKey); {
		case account.Same(old): // so a repeated request succeeds
			continue
		case account.Version != old.Version:
			return Stale
		}
		if account.Version, account.SecretVersion = a.Index, old.SecretVersion; account.SecretKey != old.SecretKey {
			account.SecretVersion = a.Index
		}
		put = append(put, account)
	}
	changed := len(put) > 0
	for _, key := range c.Delete {
		changed = changed || a.Accounts.Find(key) != nil
	}
	if changed {
		a.Accounts = a.Accounts.With(put, c.Delete...)
		a.routes() // they decide who gets a route, and followers catch up with them the same way
	}
	return doneIf(changed)
}

// withoutSecrets returns the payload of a ChangeAccounts that has been applied, fit to be shown.
func withoutSecrets(payload []byte) []byte {
	var c ChangeAccounts
	_ = json.Unmarshal(payload, &c) // it was decoded when it was applied
	c.Put = acl.WithoutSecrets(c.Put)
	return marshal(c)
}
