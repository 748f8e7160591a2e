package groups

import (
	"cmp"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const maxFilterServers = 256

// RegisterFilterServer only keeps the address, for the routes. No uploaded code is ever run.
func (g *Groups) RegisterFilterServer(conn *Conn, who access.Principal, addr string) error {
	if err := cmp.Or(who.Needs(acl.Admin), message.CheckAddr(addr)); err != nil {
		return err
	}
	key, servers := filterServerKey(addr).Clone(), g.live.FilterServers
	g.mu.Lock()
	if servers.Len() >= maxFilterServers && !servers.Has(key) {
		g.mu.Unlock()
		return message.Errorf(message.Forbidden, "the broker group is at its limit of %d filter servers", maxFilterServers)
	}
	var changes []fsm.Change
	isNew := servers.Touch(key, conn)
	if isNew {
		changes = append(changes, fsm.SetFilterServer{Addr: key.ID, Live: true})
	}
	wait := g.changeMembers(changes, nil)
	g.mu.Unlock()
	return wait()
}
