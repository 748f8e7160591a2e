package raftlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/pause"
	"github.com/keelmq/keelmq/message"
)

const maxMembers = 15

func refuse(format string, args ...any) error {
	return message.Errorf(message.Invalid, format, args...)
}

func hasName(name string) func(raft.Server) bool {
	return func(s raft.Server) bool { return nameOf(s.ID) == name }
}

// AddMember takes in the node that answers at addr. It gets no vote until it has
// caught up, and never if observer is set. For a name that is a member already,
// it changes the address, or makes an observer a voter.
func (l *Leadership) AddMember(name, addr string, observer bool) error {
	g := l.group
	g.changeMu.Lock()
	defer g.changeMu.Unlock()
	if g.opts.Port == nil {
		return refuse("%s has no peer port: restart it with --peers %[1]s=host:port first", g.opts.Name)
	}
	wanted := address{hostPort: addr, moved: true, observer: observer}
	w, err := g.dialer.probe(raft.Server{ID: raft.ServerID(name), Address: wanted.encode("")})
	if err != nil {
		return refuse("start %s first, with its own entry and a member's in --peers: %v", name, err)
	}
	if w.Group != "" && w.Group != g.GroupID() {
		return refuse("the node at %s belongs to another group: start it with an empty folder, and with this group's members in --peers", addr)
	}
	if err := fsm.CheckLevel(g.replica.Level(), w.Level); err != nil {
		return refuse("the node at %s: %v", addr, err)
	}
	// Unless --peers leads there too, it is out of date from now on.
	if given, listed := g.opts.Peers[name]; given == addr {
		wanted.moved = false
	} else if listed {
		there, err := g.dialer.probe(raft.Server{ID: raft.ServerID(name)})
		wanted.moved = err != nil || there.ID != w.ID
	}
	members, id := g.config.members(), w.ID
	i := slices.IndexFunc(members, hasName(name))
	switch {
	case i < 0 && len(members) >= maxMembers:
		return refuse("a group has at most %d members", maxMembers)
	case i < 0:
		_, listed := g.opts.Peers[name]
		wanted.moved = wanted.moved && listed
	case observer && members[i].Suffrage == raft.Voter:
		return refuse("%s is a voter: remove it first", name)
	case members[i].ID != w.ID && (name == g.opts.Name || g.followers.get(members[i].ID, l.term).watches > 0):
		return refuse("another node named %s is running as a member: stop it first", name)
	default:
		// If another node answers there, it replaces this member as after a wipe.
		id, wanted.moved = members[i].ID, wanted.moved || decodeAddress(members[i].Address).moved
	}
	return l.setAddress(id, wanted.encode(id))
}

// setAddress gives a member an address. A new member gets no vote, and a voter keeps its own.
func (l *Leadership) setAddress(id raft.ServerID, addr raft.ServerAddress) error {
	g := l.group
	g.transport.addresses.Lock()
	unlock := sync.OnceFunc(g.transport.addresses.Unlock)
	defer unlock()
	// The library takes the address long before this, and the commit may need a pipeline that waits for the lock.
	defer time.AfterFunc(g.timing.settleTime(), unlock).Stop()
	return l.reconfigure(g.raft.Load().AddNonvoter(id, addr, 0, 0))
}

// RemoveMember takes a member out, unless the rest could then not commit. If that
// member is this node, it hands over and returns ErrNotProposed, so that the
// request goes to the next leader.
func (l *Leadership) RemoveMember(name string) error {
	g := l.group
	if err := l.checkRemoval(name); err != nil {
		return err
	}
	if name == g.opts.Name {
		if _, err := l.Transfer(""); err != nil {
			return err
		}
		return ErrNotProposed
	}
	g.changeMu.Lock()
	defer g.changeMu.Unlock()
	err := l.checkRemoval(name) // another change may have come between
	for _, member := range g.config.members() {
		if err == nil && nameOf(member.ID) == name {
			err = l.reconfigure(g.raft.Load().RemoveServer(member.ID, 0, 0))
		}
	}
	return err
}

// checkRemoval gives followers a moment to be heard from, as after an election.
func (l *Leadership) checkRemoval(name string) error {
	g := l.group
	if !slices.ContainsFunc(g.config.members(), hasName(name)) {
		return refuse("the group has no member named %.80q", name)
	}
	ctx, cancel := context.WithTimeout(l.ctx, g.timing.settleTime())
	defer cancel()
	for {
		rest, healthy := slices.DeleteFunc(g.config.voters(), hasName(name)), 0
		for _, voter := range rest {
			if voter.ID == g.self.id() || g.followers.get(voter.ID, l.term).fit(g.log.Last().Index) {
				healthy++
			}
		}
		if healthy > len(rest)/2 {
			return nil
		}
		if !pause.For(ctx, manageInterval) {
			if l.ctx.Err() != nil {
				return ErrNotProposed
			}
			return refuse("without %s, %d of %d voters would be up and caught up, which is no majority", name, healthy, len(rest))
		}
	}
}

func (l *Leadership) reconfigure(future raft.Future) error {
	switch err := await(l.ctx, future); {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader):
		return ErrNotProposed
	default:
		return fmt.Errorf("%w (%w)", ErrUnknownOutcome, err)
	}
}
