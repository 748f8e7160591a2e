// Package namespaces keeps apart the clients that use bare names and state a namespace with
// each request, as a Java client with namespaceV2 does.
//
// Invariants:
//   - A topic or a group belongs to the first namespace that uses it, and every other is refused.
//   - A request without a namespace, such as a tool's, may use any.
//   - System topics and groups have no owner. A group's retries and dead letters have the group's.
package namespaces

import (
	"cmp"
	"strings"
	"sync"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const maxNamespace = 255

// Owners says which namespace owns each topic and group, for one leadership.
type Owners struct {
	lead          *raftlog.Leadership
	replica       *fsm.Replica
	isSystemTopic func(string) bool
	// claiming lets one namespace at a time take a name.
	claiming sync.Mutex
}

// New returns the Owners of a leadership.
func New(lead *raftlog.Leadership, replica *fsm.Replica, isSystemTopic func(string) bool) *Owners {
	return &Owners{lead: lead, replica: replica, isSystemTopic: isSystemTopic}
}

// Check refuses a group or topics that belong to another namespace. Any name may be empty.
func (o *Owners) Check(who access.Principal, namespace, group string, topics ...string) error {
	_, err := o.claimsFor(who, namespace, group, topics)
	return err
}

// Claim is Check, and also gives the namespace those of the names that exist and have no owner.
// The caller has checked that who may use them.
func (o *Owners) Claim(who access.Principal, namespace, group string, topics ...string) error {
	claims, err := o.claimsFor(who, namespace, group, topics)
	if err != nil || len(claims) == 0 {
		return err
	}
	o.claiming.Lock()
	defer o.claiming.Unlock()
	claims, err = o.claimsFor(who, namespace, group, topics)
	if err != nil || len(claims) == 0 {
		return err
	}
	return raftlog.Repeatable(o.lead.Change(claims...))
}

// ReleaseTopic frees the name of a topic that has been deleted.
func (o *Owners) ReleaseTopic(name string) error { return o.release(owned{fsm.TopicOwners, name}) }

// ReleaseGroup frees the name of a group that has been deleted.
func (o *Owners) ReleaseGroup(name string) error { return o.release(owned{fsm.GroupOwners, name}) }

func (o *Owners) release(n owned) error {
	if owner, _ := o.replica.OwningNamespace(n.table, n.name); owner == "" {
		return nil
	}
	return o.lead.Change(fsm.SetKV{Namespace: n.table, Key: n.name})
}

// owned is a topic or a group.
type owned struct{ table, name string }

// ownable returns what can have an owner among a group and some topics.
func (o *Owners) ownable(group string, topics []string) (names []owned) {
	for _, topic := range topics {
		if copiesOf, isCopies := message.GroupOfCopies(topic); isCopies {
			names = append(names, owned{fsm.GroupOwners, copiesOf})
		} else if topic != "" && !o.isSystemTopic(topic) {
			names = append(names, owned{fsm.TopicOwners, topic})
		}
	}
	if group != "" && !message.IsSystemGroup(group) {
		names = append(names, owned{fsm.GroupOwners, group})
	}
	return names
}

// claimsFor returns the changes that Claim would make, or its refusal.
func (o *Owners) claimsFor(who access.Principal, namespace, group string, topics []string) (claims []fsm.Change, err error) {
	if namespace == "" {
		return nil, nil
	}
	if len(namespace) > maxNamespace || !message.IsText(namespace) {
		return nil, message.Errorf(message.Invalid, "a namespace is text of at most %d bytes", maxNamespace)
	}
	for _, n := range o.ownable(group, topics) {
		owner, exists := o.replica.OwningNamespace(n.table, n.name)
		switch {
		case owner == "" && exists:
			claims = append(claims, fsm.SetKV{Namespace: n.table, Key: strings.Clone(n.name), Value: strings.Clone(namespace)})
		case owner != "" && owner != namespace:
			return nil, n.refusal(who, owner, namespace)
		}
	}
	return claims, nil
}

// refusal names the owner only to a principal that may see what it owns.
func (n owned) refusal(who access.Principal, owner, namespace string) error {
	const format = "%s %s belongs to namespaceV2 %q, so %q cannot use it: give each its own names, as the client's older namespace setting does"
	if n.table == fsm.GroupOwners {
		return cmp.Or(who.MaySeeGroup(n.name, ""), message.Errorf(message.Forbidden, format, "group", n.name, owner, namespace))
	}
	return cmp.Or(who.MaySeeTopic(n.name), message.Errorf(message.Forbidden, format, "topic", n.name, owner, namespace))
}
