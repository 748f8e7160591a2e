package groups

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/message"
)

// MaxProducerGroup is the longest name of a producer group, in bytes.
const MaxProducerGroup = 255

// requesters stands for the group of the producers that are known only by a request. No group has this name.
const requesters = " requesters"

// Producer is a live producer in one of its groups. Its client ID is empty before its first heartbeat.
type Producer struct {
	Group  string
	Client fsm.Client
}

// TouchProducer notes that a producer is alive. One that has no client ID yet goes by its address.
func (g *Groups) TouchProducer(conn *Conn, who access.Principal, group string, client fsm.Client) error {
	if len(group) > MaxProducerGroup {
		return message.Errorf(message.Invalid, "a producer group has at most %d bytes", MaxProducerGroup)
	}
	key := producerKey(group, client.Addr)
	if client.ClientID != "" {
		key.ID = who.Account().Own(client.ClientID)
	}
	key = key.Clone()
	if err := g.reservePresence(conn, who, key); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.live.Members.Touch(key, conn)
	if g.producers[key.Group] == nil {
		g.producers[key.Group] = map[string]fsm.Client{}
	}
	g.producers[key.Group][key.ID] = client
	return nil
}

// forgetProducer's caller holds g.mu.
func (g *Groups) forgetProducer(key housekeeping.Client) {
	delete(g.producers[key.Group], key.ID)
	if len(g.producers[key.Group]) == 0 {
		delete(g.producers, key.Group)
	}
}

// AwaitReplies lets replies find a client by a name before its first heartbeat. A connection can name one client.
func (g *Groups) AwaitReplies(conn *Conn, name string) {
	name = strings.Clone(name)
	conn.mu.Lock()
	if conn.requester == "" {
		conn.requester = name
	}
	isItsName := conn.requester == name
	conn.mu.Unlock()
	if !isItsName || message.CheckClientID(name) != nil {
		return
	}
	key := producerKey(requesters, name)
	g.mu.Lock()
	defer g.mu.Unlock()
	// The first to name it keeps it: a service that forwards a request repeats the name.
	if owner, connected := g.live.Members.Conn(key); !connected || owner == conn {
		g.live.Members.Touch(key, conn)
	}
}

// ProducerConn returns the connection of a producer, by its ID with its account's mark, or nil.
func (g *Groups) ProducerConn(clientID string) *Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	for group := range g.producers {
		if conn, connected := g.live.Members.Conn(producerKey(group, clientID)); connected {
			return conn
		}
	}
	conn, _ := g.live.Members.Conn(producerKey(requesters, clientID))
	return conn
}

// ProducerConns returns the connections of each producer group, in the order of their client IDs.
func (g *Groups) ProducerConns() map[string][]*Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	conns := map[string][]*Conn{}
	for group, clients := range g.producers {
		for _, id := range slices.Sorted(maps.Keys(clients)) {
			if conn, connected := g.live.Members.Conn(producerKey(group, id)); connected && !slices.Contains(conns[group], conn) {
				conns[group] = append(conns[group], conn)
			}
		}
	}
	return conns
}

// Producers returns all live producers, by group and ID.
func (g *Groups) Producers() (all []Producer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, group := range slices.Sorted(maps.Keys(g.producers)) {
		for _, id := range slices.Sorted(maps.Keys(g.producers[group])) {
			all = append(all, Producer{Group: group, Client: g.producers[group][id]})
		}
	}
	return all
}

// ProducersIn returns those of a group's producers that have sent a heartbeat, sorted by client ID.
func (g *Groups) ProducersIn(who access.Principal, group string) (clients []fsm.Client, err error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, client := range g.producers[group] {
		if client.ClientID != "" {
			clients = append(clients, client)
		}
	}
	slices.SortFunc(clients, func(a, b fsm.Client) int { return strings.Compare(a.ClientID, b.ClientID) })
	return clients, nil
}
