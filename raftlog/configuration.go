package raftlog

import (
	"slices"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// configuration answers who the members are, and where. It keeps no copy: each answer
// comes from the library's latest configuration. Only dialAddr works before Raft has started.
type configuration struct {
	peers map[string]string
	raft  *atomic.Pointer[raft.Raft]
	self  *ownIdentity
}

// dialAddr returns where this node reaches a member.
func (c *configuration) dialAddr(member raft.Server) string {
	stored := decodeAddress(member.Address)
	if given, ok := c.peers[nameOf(member.ID)]; ok && !stored.moved {
		return given
	}
	return stored.hostPort
}

// current returns a member as the configuration has it now, since its address may have changed.
func (c *configuration) current(member raft.Server) raft.Server {
	members := c.members()
	if i := slices.IndexFunc(members, hasID(member.ID)); i >= 0 {
		return members[i]
	}
	return member
}

// members returns the latest configuration, committed or not.
func (c *configuration) members() []raft.Server {
	return c.raft.Load().GetConfiguration().Configuration().Servers
}

func (c *configuration) voters() []raft.Server {
	return slices.DeleteFunc(slices.Clone(c.members()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

func (c *configuration) isMember(id raft.ServerID) bool {
	return slices.ContainsFunc(c.members(), hasID(id))
}

func (c *configuration) isVoter() bool { return slices.ContainsFunc(c.voters(), hasID(c.self.id())) }

// otherVoters returns the IDs of the voters beside this node.
func (c *configuration) otherVoters() (ids []raft.ServerID) {
	for _, voter := range c.voters() {
		if voter.ID != c.self.id() {
			ids = append(ids, voter.ID)
		}
	}
	return ids
}
