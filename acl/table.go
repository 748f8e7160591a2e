package acl

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Caller is an account, ready for checking requests.
type Caller struct {
	Account
	// Token names it to the leader. It changes with the secret, and is no secret itself.
	Token string
	mark  string
	key   *Key
}

const (
	markPrefix = "~account-"
	markLength = len(markPrefix) + 16
)

func newCaller(a Account, token string) *Caller {
	sum := sha256.Sum256([]byte(a.AccessKey))
	return &Caller{Account: a, Token: token, mark: fmt.Sprintf("%s%x", markPrefix, sum[:8]), key: NewKey(a.SecretKey)}
}

// IsAdmin reports whether c may do everything.
func (c *Caller) IsAdmin() bool { return c.Role == Admin }

// Monitors reports whether c may see every setting, figure and client.
func (c *Caller) Monitors() bool { return c.Role != User }

// HasAccount reports whether c signed as an account.
func (c *Caller) HasAccount() bool { return c.mark != "" }

// Own adds the account's mark to an ID that a client chose, so that no other
// account can choose the same. Where there are no accounts it adds nothing.
func (c *Caller) Own(id string) string { return id + c.mark }

// Owns reports whether an ID is one that Own could have returned.
func (c *Caller) Owns(id string) bool { return strings.HasSuffix(id, c.mark) }

// IsMarked reports whether an ID bears some account's mark.
func IsMarked(id string) bool { return strings.HasPrefix(id[max(len(id)-markLength, 0):], markPrefix) }

// Table is the replicated accounts. Nil is the empty one.
type Table struct{ byKey, byToken map[string]*Caller }

// NewTable returns the table of some accounts.
func NewTable(accounts []Account) *Table {
	if len(accounts) == 0 {
		return nil
	}
	t := &Table{byKey: map[string]*Caller{}, byToken: map[string]*Caller{}}
	for _, a := range accounts {
		c := newCaller(a, fmt.Sprint(a.SecretVersion, ":", a.AccessKey))
		t.byKey[a.AccessKey], t.byToken[c.Token] = c, c
	}
	return t
}

// Find returns the account with an access key, or nil.
func (t *Table) Find(key string) *Caller {
	if t == nil {
		return nil
	}
	return t.byKey[key]
}

// Accounts lists the accounts by access key, with their secrets.
func (t *Table) Accounts() []Account {
	accounts := []Account{}
	if t != nil {
		for _, key := range slices.Sorted(maps.Keys(t.byKey)) {
			accounts = append(accounts, t.byKey[key].Account)
		}
	}
	return accounts
}

// With returns a table in which the accounts put replace those with their keys, and
// from which the keys in drop are gone.
func (t *Table) With(put []Account, drop ...string) *Table {
	all := map[string]Account{}
	for _, a := range slices.Concat(t.Accounts(), put) {
		all[a.AccessKey] = a
	}
	for _, key := range drop {
		delete(all, key)
	}
	return NewTable(slices.Collect(maps.Values(all)))
}

// WithoutSecrets returns a copy of accounts that is fit to be shown.
func WithoutSecrets(accounts []Account) []Account {
	accounts = slices.Clone(accounts)
	for i := range accounts {
		accounts[i].SecretKey = ""
	}
	return accounts
}

// MarshalJSON writes the accounts, with their secrets.
func (t *Table) MarshalJSON() ([]byte, error) { return json.Marshal(t.Accounts()) }

// UnmarshalJSON reverses MarshalJSON.
func (t *Table) UnmarshalJSON(data []byte) error {
	var accounts []Account
	err := json.Unmarshal(data, &accounts)
	if read := NewTable(accounts); read != nil {
		*t = *read
	}
	return err
}
