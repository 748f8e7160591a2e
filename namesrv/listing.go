package namesrv

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/raftlog"
)

// Listing is how this node stands in the routes of other name servers. Each member
// registers itself, the leader as ID 0, so that the group stays there while it elects.
// Two equal listings would register the same.
type Listing struct {
	ID            int64
	version       fsm.Version
	filterServers string
}

// Listing returns this node's listing in a view, or false if the node should say nothing now.
func (s *Server) Listing(view *raftlog.View) (listing Listing, speaks bool) {
	name, routes := s.group.Name(), s.replica.Routes()
	if view.Leader == "" || view.Leader == name && view.Leadership == nil {
		return listing, false // what is listed stays until the election is over
	}
	listing = Listing{ID: MasterID, version: s.replica.RoutedVersion(), filterServers: strings.Join(routes.FilterServers, " ")}
	// A RocketMQ 5 name server lets no older state take ID 0 from a newer one.
	listing.version.StateVersion = int64(view.Term)
	if view.Leadership != nil {
		return listing, true
	}
	for member, addr := range routes.Nodes {
		if member != name && addr == s.opts.BrokerAddr {
			return listing, false // under a shared address only the leader speaks, or ID 0 would flip
		}
	}
	listing.ID = int64(1 + slices.Index(s.group.MemberNames(), name))
	return listing, true
}

// Registration returns what a listing tells other name servers. Its topics are as routes must
// show them. That can change while their settings do not, and a RocketMQ name server reads
// the topics only if their version differs.
func (s *Server) Registration(listing Listing) fsm.RegisterBroker {
	own, version := s.replica.RoutedTopics()
	version.StateVersion = listing.version.StateVersion
	topics := make(map[string]fsm.TopicSettings, len(own))
	for _, topic := range own {
		version.Timestamp += int64(topic.Readable - topic.Settings.ReadQueues)
		topic.Settings.ReadQueues = topic.Readable
		topics[topic.Settings.Name] = topic.Settings
	}
	return fsm.RegisterBroker{
		Cluster: s.opts.ClusterName, Name: s.opts.BrokerName, Addr: s.opts.BrokerAddr, Topics: topics,
		Broker: fsm.Broker{ID: listing.ID, HAAddr: s.opts.BrokerAddr, Version: version, FilterServers: s.replica.Routes().FilterServers},
	}
}
