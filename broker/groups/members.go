package groups

import (
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
)

// A notice makes each member read the list of all. So a group rests between
// notices, for longer the larger it is, and one notice covers all changes meanwhile.
const (
	noticeRestPerMember = time.Millisecond
	maxNoticeRest       = 5 * time.Second
)

// MemberIDs returns the client IDs of a group's members, sorted.
func (g *Groups) MemberIDs(who access.Principal, group string) ([]string, error) {
	if err := who.MaySeeGroup(group, ""); err != nil {
		return nil, err
	}
	return g.replica.MemberIDs(group), nil
}

// Members returns a group's members, sorted by client ID.
func (g *Groups) Members(who access.Principal, group string) ([]fsm.Member, error) {
	if err := who.MaySeeGroup(group, ""); err != nil {
		return nil, err
	}
	return g.replica.MembersOf(group), nil
}

// ConsumerConn returns the connection on which a member last sent a heartbeat.
func (g *Groups) ConsumerConn(group, clientID string) (*Conn, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if conn, connected := g.live.Members.Conn(consumerKey(group, clientID)); connected {
		return conn, nil
	}
	return nil, message.Errorf(message.Failed, "client %.140q of group %.140q is not connected", clientID, group)
}

// Departure names the groups that a client leaves. Either may be empty.
type Departure struct{ ClientID, ProducerGroup, ConsumerGroup string }

// Leave removes a client from groups at its own request.
func (g *Groups) Leave(conn *Conn, who access.Principal, d Departure) error {
	if d.ConsumerGroup != "" {
		if err := who.MayActAs(d.ConsumerGroup, d.ClientID); err != nil {
			return err
		}
	}
	keys := []housekeeping.Client{
		consumerKey(d.ConsumerGroup, d.ClientID),
		// A producer needs no check, since its ID bears its account's mark.
		producerKey(d.ProducerGroup, who.Account().Own(d.ClientID)),
		producerKey(d.ProducerGroup, conn.Addr().String()),
	}
	return g.evict(func() []housekeeping.Client {
		keys = slices.DeleteFunc(keys, func(key housekeeping.Client) bool { return !g.live.Members.Has(key) })
		for _, key := range keys {
			for _, c := range g.live.Members.Conns(key) {
				if c.historyOf(key) != nil {
					delete(c.histories, key.Group)
				}
			}
			g.live.Members.Remove(key)
		}
		return keys
	})
}

// EvictRevoked removes the consumers whose accounts could not join as they did.
func (g *Groups) EvictRevoked() error {
	return g.evict(func() (revoked []housekeeping.Client) {
		for _, group := range g.replica.GroupsWithMembers() {
			for _, member := range g.replica.MembersOf(group) {
				if !g.mayStay(&member) {
					key := consumerKey(group, member.Client.ClientID)
					g.live.Members.Remove(key)
					revoked = append(revoked, key)
				}
			}
		}
		return revoked
	})
}

func (g *Groups) mayStay(member *fsm.Member) bool {
	who, err := g.opts.Rights.Lookup(member.Token)
	return err == nil && (who.IsAdmin() || who.MayConsume(member.Consumer.Group, subscribedTopics(&member.Consumer)...) == nil)
}

// evict logs the departure of the clients that choose has taken out of the trackers. It holds g.mu for choose.
func (g *Groups) evict(choose func() []housekeeping.Client) error {
	var leaves, others []fsm.Change
	var groups []string
	g.mu.Lock()
	for _, key := range choose() {
		switch key.Role {
		case housekeeping.Consumer:
			leaves, groups = append(leaves, fsm.Leave{Group: key.Group, ClientID: key.ID}), append(groups, key.Group)
		case housekeeping.FilterServer:
			others = append(others, fsm.SetFilterServer{Addr: key.ID})
		case housekeeping.Producer:
			g.forgetProducer(key)
		}
	}
	wait := g.changeMembers(append(leaves, others...), groups)
	g.mu.Unlock()
	return wait()
}

// changeMembers submits changes, of which the first concern the groups given, and returns
// a wait that also tells those groups to rebalance. The caller holds g.mu.
func (g *Groups) changeMembers(changes []fsm.Change, groups []string) (wait func() error) {
	if len(changes) == 0 {
		return func() error { return nil }
	}
	committed := g.lead.Start(fsm.Encode(changes...))
	return func() error {
		results, err := committed()
		if err != nil {
			return err
		}
		for i, group := range groups {
			if results[i].Outcome == fsm.Done {
				g.notifySoon(strings.Clone(group))
			}
		}
		return nil
	}
}

func (g *Groups) notifySoon(group string) {
	g.notices.Do(group, func() time.Duration {
		members := g.notify(group)
		return min(time.Duration(members)*noticeRestPerMember, maxNoticeRest)
	})
}

func (g *Groups) notify(group string) (members int) {
	if !g.Settings(group).Notify || g.lead.Context().Err() != nil {
		return 0
	}
	ids := g.replica.MemberIDs(group)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range ids {
		if conn, connected := g.live.Members.Conn(consumerKey(group, id)); connected {
			conn.NotifyRebalance(group)
		}
	}
	return len(ids)
}
