// Package access says who makes a request, and what that principal may do.
//
// Invariants:
//   - An admin may do everything. Where there are no accounts, everybody is one.
//   - A Principal has the rights that its account had when the request came. Whatever
//     waits for long asks for the Current ones before it acts.
//   - Each refusal is counted once, by the May method that returns it.
package access

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
)

// Rights makes principals from the tokens that authentication gave out.
type Rights struct {
	gate    *acl.Gate
	replica *fsm.Replica
	cluster string
}

// New returns the Rights of a node in the named cluster.
func New(gate *acl.Gate, replica *fsm.Replica, cluster string) *Rights {
	return &Rights{gate: gate, replica: replica, cluster: cluster}
}

// Principal returns who a token stands for now, on the connection with the given number.
// It fails, and counts a refusal, once the account is gone or has another secret.
func (r *Rights) Principal(token string, connection int64) (Principal, error) {
	p, err := r.Lookup(token)
	p.connection, p.quiet = connection, false
	return p, r.gate.Refuse(err)
}

// Of returns the principal of an account that has been authenticated.
func (r *Rights) Of(account *acl.Caller, connection int64) Principal {
	return Principal{account: account, rights: r, connection: connection}
}

// Lookup is Principal for a question of the broker's own, such as whether a member may
// stay. It refuses no request, so neither it nor its principal counts anything.
func (r *Rights) Lookup(token string) (Principal, error) {
	account, err := r.gate.Caller(token)
	return Principal{account: account, rights: r, quiet: true}, err
}

// Principal is who makes a request. It is small, and passed by value.
type Principal struct {
	account    *acl.Caller
	rights     *Rights
	connection int64
	quiet      bool
}

// Token names the principal in the log and between nodes. It is no secret.
func (p Principal) Token() string { return p.account.Token }

// Account is what the principal signed as.
func (p Principal) Account() *acl.Caller { return p.account }

// Connection is the number of the connection on which the request came.
func (p Principal) Connection() int64 { return p.connection }

// IsAdmin reports whether p may do everything.
func (p Principal) IsAdmin() bool { return p.account.IsAdmin() }

// Current returns p with the rights that its account has now.
func (p Principal) Current() (Principal, error) {
	account, err := p.rights.gate.Caller(p.Token())
	if err != nil {
		return p, p.refuse(err)
	}
	p.account = account
	return p, nil
}

// Quiet returns p for questions whose answer refuses no request, and so is not counted.
func (p Principal) Quiet() Principal {
	p.quiet = true
	return p
}

// Denied returns the refusal of something that p may not do, and counts it.
func (p Principal) Denied(what string, name ...string) error {
	return p.refuse(p.account.Denied(what, name...))
}

func (p Principal) refuse(err error) error {
	if p.quiet {
		return err
	}
	return p.rights.gate.Refuse(err)
}
