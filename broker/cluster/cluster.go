// Package cluster lets admins move a broker group's leadership and change its members.
// Package raftlog decides which changes are safe; this one decides who may ask for them.
package cluster

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// Cluster serves one leadership.
type Cluster struct{ lead *raftlog.Leadership }

// New returns the Cluster of a leadership.
func New(lead *raftlog.Leadership) *Cluster { return &Cluster{lead} }

// Manager acts for one admin's request.
type Manager struct{ lead *raftlog.Leadership }

// Manage is the only way to a Manager, and takes an admin.
func (c *Cluster) Manage(who access.Principal) (Manager, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return Manager{}, err
	}
	return Manager{c.lead}, nil
}

// Transfer hands the leadership to a member, or with none named to the best one, and returns its name.
func (m Manager) Transfer(to string) (string, error) { return m.lead.Transfer(to) }

// AddMember adds a member at a peer address. It gets a vote once it has caught up, unless it is an observer.
func (m Manager) AddMember(name, addr string, observer bool) error {
	if err := message.CheckAddr(addr); err != nil {
		return err
	}
	return m.lead.AddMember(name, addr, observer)
}

// RemoveMember removes a member.
func (m Manager) RemoveMember(name string) error { return m.lead.RemoveMember(name) }
