package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/keelmq/keelmq/remoting"
)

// Member describes one node of a broker group.
type Member = remoting.MemberStatus

// NewMember is a running node that is to join a broker group.
type NewMember struct {
	// Name is its --id, and PeerAddr its own entry in --peers.
	Name, PeerAddr string
	// NonVoting makes it a replica that never votes or leads.
	NonVoting bool
}

// Members returns a broker group's members, as its leader sees them.
func (c *Client) Members(ctx context.Context, broker string) ([]Member, error) {
	if err := c.checkBroker(ctx, broker); err != nil {
		return nil, err
	}
	status, err := decode[NodeStatus](c.admin.call(ctx, broker, remoting.NewCommand(remoting.GetStatus)))
	return status.Members, err
}

// AddMember takes a node into a broker group. The node gets its vote by itself,
// once it has caught up. For a name that is a member already, AddMember changes
// its address, or lets a non-voting replica become a voter.
func (c *Client) AddMember(ctx context.Context, broker string, m NewMember) error {
	if err := c.checkBroker(ctx, broker); err != nil {
		return err
	}
	_, err := c.admin.call(ctx, broker, remoting.NewCommand(remoting.AddMember,
		remoting.AddMemberHeader{Name: m.Name, Addr: m.PeerAddr, Observer: m.NonVoting}.Fields()...))
	return err
}

// RemoveMember takes a node out of a broker group. It is refused if the rest
// would have no majority that is up.
func (c *Client) RemoveMember(ctx context.Context, broker, name string) error {
	named := func(m Member) bool { return m.Name == name }
	members, err := c.Members(ctx, broker)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(members, named) {
		return invalid("%s has no member named %q", broker, name)
	}
	_, err = c.admin.call(ctx, broker, remoting.NewCommand(remoting.RemoveMember, remoting.NameHeader{Name: name}.Fields()...))
	if err == nil {
		return nil
	}
	// A repeat after a lost reply finds the member gone.
	if members, listErr := c.Members(ctx, broker); listErr == nil && !slices.ContainsFunc(members, named) {
		return nil
	}
	return fmt.Errorf("removing %s: %w", name, err)
}

func (c *Client) checkBroker(ctx context.Context, broker string) error {
	brokers, err := c.Brokers(ctx)
	if err == nil && !slices.ContainsFunc(brokers, func(b Broker) bool { return b.Name == broker }) {
		err = invalid("there is no broker group %q", broker)
	}
	return err
}
