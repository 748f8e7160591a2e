package remotingfront

import (
	"cmp"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// A Java client with namespaceV2 leaves its names bare, and names its namespace in
// each header. A topic or a group belongs to the first namespace that uses it, and
// every other is refused. A request without a namespace, such as a tool's, may use any.

const (
	namespaceField = "ns"
	maxNamespace   = 255
)

// The owners are among the name server's key-value settings, in these two tables, where mqadmin can change them.
const (
	topicOwners = "NAMESPACE_OF_TOPIC"
	groupOwners = "NAMESPACE_OF_GROUP"
)

// owned is a topic or a group.
type owned struct{ table, name string }

// ownedNames returns what has an owner among a group and some topics. Any may be empty.
func (b *Broker) ownedNames(group string, topics ...string) (names []owned) {
	for _, topic := range topics {
		if copiesOf, isCopies := groupOfCopies(topic); isCopies {
			names = append(names, owned{groupOwners, copiesOf})
		} else if topic != "" && !b.isSystemTopic(topic) {
			names = append(names, owned{topicOwners, topic})
		}
	}
	if group != "" && !isSystemGroup(group) {
		names = append(names, owned{groupOwners, group})
	}
	return names
}

// keepNamespacesApart refuses a request that names what belongs to another namespace.
// A heartbeat's handler checks each of its groups itself.
func (s *session) keepNamespacesApart(request *remoting.Command) error {
	fields := request.Fields
	namespace := fields.Get(namespaceField)
	if namespace == "" {
		return nil
	}
	switch request.Code {
	case remoting.SendMessage, remoting.SendMessageV2, remoting.SendBatchMessage:
		return s.claimForSend(namespace, request)
	case remoting.PullMessage, remoting.LitePullMessage, remoting.UpdateConsumerOffset:
		return s.claim(namespace, s.ownedNames(fields.Get("consumerGroup"), fields.Get("topic")))
	case remoting.LockQueues, remoting.UnlockQueues:
		_, group, topic := namesIn(request)
		_, err := s.unowned(namespace, s.ownedNames(group, topic))
		return err
	}
	_, err := s.unowned(namespace, s.ownedNames(cmp.Or(fields.Get("consumerGroup"), fields.Get("group")), fields.Get("topic")))
	return err
}

// claimForSend creates the topic first, if the send would: it must have its owner before its first message.
func (s *session) claimForSend(namespace string, request *remoting.Command) error {
	names := sendNamesOf(request.Code)
	topic := request.Fields.Get(names.topic)
	if _, exists := s.topic(topic); !exists {
		config, err := s.topicToCreate(request, names, topic)
		if err == nil {
			err = raftlog.Repeatable(s.lead.Change(fsm.PutTopic{Config: config, IfAbsent: true}))
		}
		if err != nil {
			return err
		}
	}
	return s.claim(namespace, s.ownedNames("", topic))
}

// claimForConsumer does the same for one group of a heartbeat.
func (s *session) claimForConsumer(request *remoting.Command, c *fsm.Consumer) error {
	namespace := request.Fields.Get(namespaceField)
	if namespace == "" {
		return nil
	}
	topics := make([]string, len(c.Subscriptions))
	for i, sub := range c.Subscriptions {
		topics[i] = sub.Topic
	}
	names := s.ownedNames(c.Group, topics...)
	if _, err := s.unowned(namespace, names); err != nil {
		return err
	}
	exists := false
	s.replica.View(func(state *fsm.State) { exists = state.Groups[c.Group] != nil })
	if !exists {
		if err := s.lead.Change(fsm.PutGroup{Config: fsm.DefaultGroupSettings(c.Group)}); err != nil {
			return raftlog.Repeatable(err)
		}
	}
	return s.claim(namespace, names)
}

// claim gives a namespace those of names that exist and have no owner, unless one of them is another's.
func (l *leader) claim(namespace string, names []owned) error {
	if claims, err := l.unowned(namespace, names); err != nil || len(claims) == 0 {
		return err
	}
	l.live.claiming.Lock()
	defer l.live.claiming.Unlock()
	claims, err := l.unowned(namespace, names)
	if err != nil || len(claims) == 0 {
		return err
	}
	return raftlog.Repeatable(l.lead.Change(claims...))
}

// unowned returns the changes that claim would make, or its refusal.
func (b *Broker) unowned(namespace string, names []owned) (claims []fsm.Change, err error) {
	if len(namespace) > maxNamespace || !isText(namespace) {
		return nil, message.Errorf(message.Invalid, "a namespace is text of at most %d bytes", maxNamespace)
	}
	b.replica.View(func(s *fsm.State) {
		for _, n := range names {
			kind, exists := "topic", s.Topics[n.name] != nil
			if n.table == groupOwners {
				kind, exists = "group", s.Groups[n.name] != nil
			}
			switch owner := s.Routes.KV[n.table][n.name]; {
			case owner == "" && exists:
				claims = append(claims, fsm.SetKV{Namespace: n.table, Key: strings.Clone(n.name), Value: strings.Clone(namespace)})
			case owner != "" && owner != namespace:
				err = message.Errorf(message.Forbidden,
					"%s %s belongs to namespaceV2 %q, so %q cannot use it: give each its own names, as the client's older namespace setting does",
					kind, n.name, owner, namespace)
				return
			}
		}
	})
	return claims, err
}

// disowning makes the deletion of the topic or group in a field free its name, too.
func disowning(table, field string, remove serveFunc) serveFunc {
	return func(s *session, request *remoting.Command) (*remoting.Command, error) {
		reply, err := remove(s, request)
		name, owner := request.Fields.Get(field), ""
		s.replica.View(func(state *fsm.State) { owner = state.Routes.KV[table][name] })
		if err == nil && owner != "" {
			err = s.lead.Change(fsm.SetKV{Namespace: table, Key: name})
		}
		return reply, err
	}
}
