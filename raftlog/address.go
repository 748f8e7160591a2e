package raftlog

import (
	"slices"
	"strings"

	"github.com/hashicorp/raft"
)

// address is what Raft's configuration says of a member, beyond its ID and vote.
type address struct {
	hostPort string
	// moved marks an address that was changed by command, and so overrides --peers.
	moved bool
	// observer marks a member that is never to get a vote.
	observer bool
}

// encode puts the ID first: Raft wants addresses unique, even while a wiped node
// and its former self share a port.
func (a address) encode(id raft.ServerID) raft.ServerAddress {
	text := string(id) + "@" + a.hostPort
	if a.moved {
		text += " moved"
	}
	if a.observer {
		text += " observer"
	}
	return raft.ServerAddress(text)
}

func decodeAddress(text raft.ServerAddress) address {
	_, rest, _ := strings.Cut(string(text), "@")
	words := strings.Split(rest, " ")
	return address{hostPort: words[0], moved: slices.Contains(words, "moved"), observer: slices.Contains(words, "observer")}
}

// addressOf returns the address of an ordinary member.
func addressOf(id raft.ServerID, hostPort string) raft.ServerAddress {
	return address{hostPort: hostPort}.encode(id)
}
