package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/message"
)

const (
	// catchUpGap is the least time between two questions to the leader that bad
	// credentials cause, however many connections bring them.
	catchUpGap = 20 * time.Millisecond
	// warnGap is the least time between two warnings of a refusal.
	warnGap = 10 * time.Second
)

// The callers that no table holds. Their tokens cannot be an account's.
var (
	// unchecked is everybody, on a node that knows of no account.
	unchecked = &Caller{Role: Admin}
	anonymous = &Caller{Role: Admin, Token: "anonymous"}
	builtIn   = newCaller(Account{Role: Admin}, "admin")
)

// Refusals. The second does not tell which accounts exist.
var (
	ErrUnsigned = message.BadCredentials.Errorf(message.Forbidden, "authentication failed: the request is not signed, and this cluster needs an access key and a secret key")
	ErrWrongKey = message.BadCredentials.Errorf(message.Forbidden, "authentication failed: the access key or the secret key is wrong")
	// ErrUnchecked is no fault of the client's, which may try again.
	ErrUnchecked = message.Errorf(message.Unavailable,
		"the node that was asked does not check signatures, and its leader does: it is catching up, or lacks --admin-key")
)

// Denied returns the refusal of something that c may not do.
func (c *Caller) Denied(what string, name ...string) error {
	if len(name) > 0 {
		return message.NoRight.Errorf(message.Forbidden, "account %q may not %s %.140q", c.AccessKey, what, name[0])
	}
	return message.NoRight.Errorf(message.Forbidden, "account %q may not %s", c.AccessKey, what)
}

// Needs returns nil if c has a role or a higher one, and the refusal otherwise.
func (c *Caller) Needs(role Role) error {
	if c.IsAdmin() || role == User || role == c.Role {
		return nil
	}
	return c.Denied("do this without the role " + string(role))
}

// GateOptions is what a Gate needs of its node.
type GateOptions struct {
	// Admin, if set, is valid whatever the accounts are.
	Admin          Credentials
	AllowAnonymous bool
	// Accounts returns the replica's table. It must be quick.
	Accounts func() *Table
	// CatchUp waits briefly for the replica to have the leader's table.
	CatchUp func()
	// Standing, if set, compares the replica's table with the leader's.
	Standing func() Standing
	// Warn logs a refusal.
	Warn func(message string, args ...any)
}

// Gate tells who is behind the requests that reach one node.
type Gate struct {
	GateOptions
	admin *Caller

	catchingUp sync.Mutex
	caughtUp   time.Time // when the last CatchUp began
	refusals   atomic.Int64
	warnings   rate.Sometimes
}

// NewGate returns a node's Gate.
func NewGate(opts GateOptions) *Gate {
	g := &Gate{GateOptions: opts, warnings: rate.Sometimes{Interval: warnGap}}
	if opts.Admin.IsSet() {
		g.admin = newCaller(Account{Credentials: opts.Admin, Role: Admin}, builtIn.Token)
	}
	return g
}

// HasAccounts reports whether this node knows of any account.
func (g *Gate) HasAccounts() bool { return g.admin != nil || g.Accounts() != nil }

// Request is a signed request, in any protocol.
type Request interface {
	// AccessKey returns the account that it claims to come from, or "".
	AccessKey() string
	// SignedWith reports whether its signature was made with key.
	SignedWith(key *Key) bool
	DropSignature()
	// SetToken records who it has been proved to come from.
	SetToken(token string)
}

// Admit proves who sent a request, and replaces its signature with that caller's
// token. A signature would be valid under any request code, so it goes no further.
func (g *Gate) Admit(request Request) error {
	who, err := g.identify(request)
	if err != nil {
		return g.Refuse(err)
	}
	request.SetToken(who.Token)
	return nil
}

func (g *Gate) identify(request Request) (*Caller, error) {
	if !g.HasAccounts() {
		if g.AllowAnonymous {
			return anonymous, nil
		}
		return unchecked, nil
	}
	key := request.AccessKey()
	switch {
	case key == "" && g.AllowAnonymous:
		return anonymous, nil
	case key == "":
		return nil, ErrUnsigned
	}
	who, err := g.prove(key, func(c *Caller) bool { return request.SignedWith(c.key) })
	request.DropSignature()
	return who, err
}

// Login returns the account that has these credentials.
func (g *Gate) Login(c Credentials) (*Caller, error) {
	given := sha256.Sum256([]byte(c.SecretKey))
	who, err := g.prove(c.AccessKey, func(c *Caller) bool {
		wanted := sha256.Sum256([]byte(c.SecretKey))
		return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
	})
	return who, g.Refuse(err)
}

// prove tries once more after catching up, so that a new secret works on every node at once.
func (g *Gate) prove(key string, matches func(*Caller) bool) (*Caller, error) {
	first := g.find(key)
	if first != nil && matches(first) {
		return first, nil
	}
	g.catchUp()
	if second := g.find(key); second != nil && second != first && matches(second) {
		return second, nil
	}
	return nil, ErrWrongKey
}

func (g *Gate) find(key string) *Caller {
	if g.admin != nil && key == g.admin.AccessKey {
		return g.admin
	}
	return g.Accounts().Find(key)
}

// catchUp lets all who are waiting share one CatchUp that began after they came.
func (g *Gate) catchUp() {
	came := time.Now()
	g.catchingUp.Lock()
	defer g.catchingUp.Unlock()
	if g.caughtUp.After(came) {
		return
	}
	time.Sleep(catchUpGap - time.Since(g.caughtUp))
	g.caughtUp = time.Now()
	g.CatchUp()
}

// Caller returns who a token stands for now. It fails once the account is gone or has another secret.
func (g *Gate) Caller(token string) (*Caller, error) {
	t := g.Accounts()
	switch token {
	case unchecked.Token:
		if t != nil || g.admin != nil && !g.AllowAnonymous {
			return nil, ErrUnchecked
		}
		return unchecked, nil
	case anonymous.Token:
		return anonymous, nil
	case builtIn.Token:
		return builtIn, nil
	}
	if t != nil {
		if who := t.byToken[token]; who != nil {
			return who, nil
		}
	}
	return nil, ErrWrongKey
}

// Refuse counts err, if it is a refusal for want of a right, and returns it.
func (g *Gate) Refuse(err error) error {
	if err == nil {
		return nil
	}
	if coded, ok := errors.AsType[*message.Error](err); ok && coded.Kind == message.Forbidden {
		total := g.refusals.Add(1)
		g.warnings.Do(func() { g.Warn("refused a request", "because", coded.Reason, "refusals since the start", total) })
	}
	return err
}

// Refusals returns how many requests this node has refused.
func (g *Gate) Refusals() int64 { return g.refusals.Load() }
