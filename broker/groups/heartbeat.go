package groups

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const (
	maxGroupsPerClient = 4096
	// maxForeignName bounds the name of a subscribed topic, which may be one of another broker.
	maxForeignName = 255
)

// Heartbeat says that a client is alive, and in which groups.
type Heartbeat struct {
	Client         fsm.Client
	ProducerGroups []string
	Consumers      []fsm.Consumer
	Namespace      string
	// Port names the node and the port that the client reached.
	Port string
	// Replay marks a front's repetition of an earlier heartbeat for a new leader. It is
	// older than what the log has, so it changes no member.
	Replay bool
}

// CheckHeartbeat refuses a heartbeat with that ID and that many groups as a whole.
func CheckHeartbeat(clientID string, producers, consumers int) error {
	if err := message.CheckClientID(clientID); err != nil {
		return err
	}
	if producers+consumers > maxGroupsPerClient || clientID == "" && consumers > 0 {
		return message.Errorf(message.Invalid, "a heartbeat has a clientID and at most %d groups", maxGroupsPerClient)
	}
	return nil
}

// Heartbeat notes a client's producers, and joins its consumers to their groups. One bad group
// does not cost the client its others: they count, and the refusal is still returned.
func (g *Groups) Heartbeat(conn *Conn, who access.Principal, beat Heartbeat) error {
	if err := CheckHeartbeat(beat.Client.ClientID, len(beat.ProducerGroups), len(beat.Consumers)); err != nil {
		return err
	}
	var refused error
	for _, group := range beat.ProducerGroups {
		refused = cmp.Or(g.TouchProducer(conn, who, group, beat.Client), refused)
	}
	var members []fsm.Member
	for _, consumer := range beat.Consumers {
		// Clients send them in no fixed order.
		slices.SortFunc(consumer.Subscriptions, func(a, b fsm.Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
		member := fsm.Member{Client: beat.Client, Consumer: consumer, Token: strings.Clone(who.Token())}
		err := g.admit(conn, who, &member, beat.Namespace)
		switch {
		case errors.Is(err, raftlog.ErrNotProposed):
			return err
		case err != nil:
			refused = err
		default:
			members = append(members, member)
			conn.setClientID(consumer.Group, beat.Client.ClientID)
		}
	}
	if err := g.join(conn, who, members, beat.Replay); err != nil {
		return err
	}
	g.recordBeat(conn, &beat, members)
	return refused
}

func subscribedTopics(c *fsm.Consumer) []string {
	topics := make([]string, len(c.Subscriptions))
	for i, sub := range c.Subscriptions {
		topics[i] = sub.Topic
	}
	return topics
}

// admit says whether one consumer of a heartbeat may be a member.
func (g *Groups) admit(conn *Conn, who access.Principal, member *fsm.Member, namespace string) error {
	group, topics := member.Consumer.Group, subscribedTopics(&member.Consumer)
	if err := who.MayConsume(group, topics...); err != nil {
		return err
	}
	if err := cmp.Or(who.MayActAs(group, member.Client.ClientID), g.Check(group)); err != nil {
		return err
	}
	for _, topic := range topics {
		if len(topic) > maxForeignName {
			return message.CheckTopic(topic)
		}
	}
	if logged, found := g.replica.Member(group, member.Client.ClientID); !found || !logged.SameConsumer(&member.Consumer) {
		if err := g.opts.Disk.Check(diskshares.OfHeartbeat(who.Account().AccessKey, group), 0); err != nil {
			return err
		}
	}
	if err := g.reserveMember(conn, who, member); err != nil || namespace == "" {
		return err
	}
	if err := g.opts.Namespaces.Check(who, namespace, group, topics...); err != nil {
		return err
	}
	// The group must have its owner before its first member.
	if status := g.replica.GroupStatus(group); !status.Exists {
		if err := g.lead.Change(fsm.PutGroup{Config: status.Settings}); err != nil {
			return raftlog.Repeatable(err)
		}
	}
	return g.opts.Namespaces.Claim(who, namespace, group, topics...)
}

// join notes that one client's consumers are alive, and logs those that are new or have changed.
func (g *Groups) join(conn *Conn, who access.Principal, members []fsm.Member, replay bool) error {
	var retryTopics []fsm.Change
	for _, member := range members {
		group := member.Consumer.Group
		if create, needed := g.opts.Topics.RetryTopicToCreate(who, group, g.Settings(group).RetryQueues); needed {
			retryTopics = append(retryTopics, create)
		}
	}
	var joins []fsm.Change
	var groups []string
	g.mu.Lock()
	for _, member := range members {
		group, clientID := member.Consumer.Group, member.Client.ClientID
		isNew := g.live.Members.Touch(consumerKey(group, clientID), conn)
		logged, found := g.replica.Member(group, clientID)
		same := found && (replay || logged.SameConsumer(&member.Consumer) && logged.Token == member.Token)
		if isNew || !same {
			joins, groups = append(joins, fsm.Join{Member: member}), append(groups, group)
		}
	}
	wait := g.changeMembers(append(joins, retryTopics...), groups)
	g.mu.Unlock()
	if err := wait(); err != nil {
		return err
	}
	for i, group := range groups {
		g.opts.Disk.Charge(diskshares.OfHeartbeat(who.Account().AccessKey, group), len(fsm.Encode(joins[i])))
		if !g.stillAgree(group, members[0].Client.ClientID) {
			g.warnOfConflict(group)
		}
	}
	for _, member := range members { // also those that are unchanged, as it may have failed before
		if err := g.fixStarts(who, member.Consumer.Group, member.Client.ClientID); err != nil {
			return err
		}
	}
	return nil
}
