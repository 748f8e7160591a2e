package access

import (
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
)

const readCopies = "read, without a right to the group by name or to all of its topics, the failed messages of"

// Needs returns nil if p has a role or a higher one.
func (p Principal) Needs(role acl.Role) error { return p.refuse(p.account.Needs(role)) }

// MaySend says whether p may send to a topic.
func (p Principal) MaySend(topic string) error { return p.mayUse(acl.Pub, topic) }

// MaySubscribe says whether p may subscribe to a topic, lock its queues and keep offsets
// in them. Getting at the messages takes MayRead.
func (p Principal) MaySubscribe(topic string) error { return p.mayUse(acl.Sub, topic) }

func (p Principal) mayUse(needed acl.Right, topic string) error {
	if p.IsAdmin() {
		return nil
	}
	if group, copies := message.GroupOfCopies(topic); copies {
		if err := p.MayBeIn(group); err != nil || message.IsRetryTopic(topic) {
			return err
		}
	}
	right := p.account.Topics.Of(topic)
	cluster, isReply := strings.CutSuffix(topic, message.ReplySuffix)
	switch {
	case topic == message.TraceTopic || isReply && cluster == p.rights.cluster:
		right = p.account.Topics[topic]
		if right != acl.Deny && needed == acl.Pub {
			return nil // clients send to these by themselves
		}
	case topic == message.UndecidedTopic:
		right = p.account.Topics[topic]
	}
	switch {
	case right.Covers(needed):
		return nil
	case needed == acl.Pub:
		return p.Denied("send to topic", topic)
	}
	return p.Denied("read topic", topic)
}

// MayRead says whether p may get at a topic's messages. A group's retries and dead letters
// are copies from its topics, so an account that is in the group only by its right to all
// groups must have the right to those topics too.
func (p Principal) MayRead(topic string) error {
	err := p.MaySubscribe(topic)
	group, unnamed := p.unnamedGroupOf(topic)
	if err != nil || !unnamed {
		return err
	}
	for _, used := range p.rights.replica.TopicsUsedBy(group) {
		if p.Quiet().MaySubscribe(used) != nil {
			return p.Denied(readCopies, group)
		}
	}
	return nil
}

// MayReadAs says whether p may read a topic as a group. Reading as the tools' group
// changes nothing, so it needs no right to that, unless the account is denied it by name.
func (p Principal) MayReadAs(group, topic string) error {
	if p.IsAdmin() {
		return nil
	}
	if err := p.MayRead(topic); err != nil || group == message.ToolsGroup && p.account.Groups[group] == "" {
		return err
	}
	return p.MayBeIn(group)
}

// MayReceive completes MayRead for the encoded records that were read from a topic.
func (p Principal) MayReceive(topic string, records []byte) (err error) {
	_, unnamed := p.unnamedGroupOf(topic)
	for unnamed && len(records) > 0 && err == nil {
		var record message.Record
		records, err = record.Decode(records)
		if err == nil {
			err = p.mayHaveCopy(&record)
		}
	}
	return err
}

// MayHave says whether p may get at a message that it named by its position. The refusal
// does not name the topic, which is not for p to learn.
func (p Principal) MayHave(record *message.Record) error {
	if p.Quiet().MayRead(record.Topic) != nil {
		return p.Denied(useMessage)
	}
	return p.mayHaveCopy(record)
}

// MayDecide is MayHave for the producer of a pending message in a topic.
func (p Principal) MayDecide(topic string) error {
	if p.Quiet().MaySend(topic) != nil {
		return p.Denied(useMessage)
	}
	return nil
}

const useMessage = "use the topic of this message"

// mayHaveCopy completes MayRead: a copy outlives the group's memory of its topic, when
// either of the two is deleted.
func (p Principal) mayHaveCopy(record *message.Record) error {
	if group, unnamed := p.unnamedGroupOf(record.Topic); unnamed {
		if origin := record.Properties.Get(message.PropertyRetryTopic); origin != "" && p.Quiet().MaySubscribe(origin) != nil {
			return p.Denied(readCopies, group)
		}
	}
	return nil
}

// unnamedGroupOf reports whether a topic holds the copies of a group to which p has no right by name.
func (p Principal) unnamedGroupOf(topic string) (group string, unnamed bool) {
	if p.IsAdmin() {
		return "", false
	}
	group, copies := message.GroupOfCopies(topic)
	return group, copies && p.account.Groups[group] != acl.Sub
}

// MayBeIn says whether p may consume as a group.
func (p Principal) MayBeIn(group string) error {
	if !p.IsAdmin() && p.account.Groups.Of(group) != acl.Sub {
		return p.Denied("use group", group)
	}
	return nil
}

// MayConsume says whether p may be in a group that subscribes to some topics. It takes no lock.
func (p Principal) MayConsume(group string, topics ...string) error {
	err := p.MayBeIn(group)
	for i := 0; i < len(topics) && err == nil; i++ {
		err = p.MaySubscribe(topics[i])
	}
	return err
}

// MayActAs is MayBeIn, and also refuses the client ID of a member that joined under another account.
func (p Principal) MayActAs(group, clientID string) error {
	if p.IsAdmin() {
		return nil
	}
	if err := p.MayBeIn(group); err != nil {
		return err
	}
	token, isMember := p.rights.replica.MemberToken(group, clientID)
	if !isMember || token == p.Token() {
		return nil
	}
	if holder, err := p.rights.Lookup(token); err == nil && holder.account.HasAccount() {
		return p.Denied("act as another account's client", clientID)
	}
	return nil
}

// MaySeeTopic says whether p may see a topic's settings and offsets. Everybody may ask
// about the template, which is how the SDK pings.
func (p Principal) MaySeeTopic(topic string) error {
	if p.account.Monitors() || topic == message.TemplateTopic || p.Quiet().MaySend(topic) == nil {
		return nil
	}
	return p.MaySubscribe(topic)
}

// MaySeeGroup says whether p may see a group's settings, members and progress, in one
// topic unless that is empty.
func (p Principal) MaySeeGroup(group, topic string) error {
	if p.account.Monitors() {
		return nil
	}
	if err := p.MayBeIn(group); err != nil || topic == "" {
		return err
	}
	return p.MaySeeTopic(topic)
}
