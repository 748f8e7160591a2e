package acl

import "github.com/keelmq/keelmq/message"

// Standing says whether a replica has the leader's accounts.
type Standing int

const (
	// Current means that it has them.
	Current Standing = iota
	// Behind means that a leader has changes which it lacks.
	Behind
	// Leaderless means that no leader answers, so it cannot tell.
	Leaderless
)

// ErrBehind is no fault of the client's, which may ask another node.
var ErrBehind = message.Errorf(message.Unavailable, "this node is behind its leader, so it cannot tell who has which rights: ask another")

// Vouch is for what a node answers by itself, to a caller whose account it has yet to look
// up. It refuses while the node is behind, unless the caller needs no account. With no leader,
// which may be when operators need the answer most, it says to give it only to them.
func (g *Gate) Vouch(isBuiltIn bool) (needs Role, err error) {
	if isBuiltIn || g.AllowAnonymous || g.Standing == nil {
		return User, nil
	}
	switch g.Standing() {
	case Behind:
		return Admin, ErrBehind
	case Leaderless:
		return Monitor, nil
	}
	return User, nil
}

// IsBuiltIn reports whether a token is that of the built-in admin.
func IsBuiltIn(token string) bool { return token == builtIn.Token }
