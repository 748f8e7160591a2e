package fsm

import (
	"maps"
	"slices"
)

// TopicsUsedBy lists every topic that a group has used, in no order.
func (r *Replica) TopicsUsedBy(group string) (topics []string) {
	r.view(func(s *replicaState) {
		if g := s.Groups[group]; g != nil {
			topics = slices.Collect(maps.Keys(g.Since))
		}
	})
	return topics
}

// MemberToken returns the token of the principal under which a client joined a group.
func (r *Replica) MemberToken(group, clientID string) (token string, isMember bool) {
	r.view(func(s *replicaState) {
		if g := s.Groups[group]; g != nil && g.Members[clientID] != nil {
			token, isMember = g.Members[clientID].Token, true
		}
	})
	return token, isMember
}
