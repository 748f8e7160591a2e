package remotingfront

import (
	"cmp"
	"errors"
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// rule says whether an account that is no admin may make a request.
type rule func(s *session, who *acl.Caller, request *remoting.Command) error

// refuses answers a request that its caller may not make, and reports whether it did.
func (s *session) refuses(h handler, request *remoting.Command, responder remoting.Responder) bool {
	err := s.authorize(h, request)
	if err == nil {
		err = s.keepNamespacesApart(request)
	}
	if err == nil {
		return false
	}
	relay.Respond(responder, nil, err)
	return true
}

// authorize says whether the caller whose stamp a request bears may make it.
func (s *session) authorize(h handler, request *remoting.Command) error {
	if request.Code == remoting.EndSession { // no client can send it
		return nil
	}
	who, err := s.gate.Caller(request.Remark)
	if err != nil {
		return s.gate.Refuse(err)
	}
	if s.who.Load() != who {
		s.who.Store(who)
	}
	if who.Stamp == "" {
		return nil // there are no accounts
	}
	switch {
	case h.rule == nil:
		err = message.Errorf(message.Forbidden, "no rule allows request code %d", request.Code)
	case !who.IsAdmin():
		err = h.rule(s, who, request)
	}
	return s.gate.Refuse(err)
}

// holds says whether the caller with a stamp still has a right to a topic.
func (b *Broker) holds(stamp string, right acl.Right, topic string) error {
	who, err := b.gate.Caller(stamp)
	if err == nil && b.mayHandle(who, right, topic) != nil {
		err = who.Denied("use the topic of this message") // whose name is not for it to learn
	}
	return b.gate.Refuse(err)
}

// mayHave says whether the caller with a stamp may get at a message.
func (b *Broker) mayHave(stamp string, record *message.Record) error {
	if err := b.holds(stamp, acl.Sub, record.Topic); err != nil {
		return err
	}
	who, err := b.gate.Caller(stamp)
	if err == nil {
		err = b.mayHaveCopy(who, record)
	}
	return b.gate.Refuse(err)
}

// mayUse says whether who has a right, Pub or Sub, to a topic.
func (b *Broker) mayUse(who *acl.Caller, needed acl.Right, topic string) error {
	if who.IsAdmin() {
		return nil
	}
	if group, isRetry := strings.CutPrefix(topic, message.RetryTopicPrefix); isRetry {
		return mayBeIn(who, group)
	}
	if group, isDead := strings.CutPrefix(topic, message.DeadLetterPrefix); isDead {
		if err := mayBeIn(who, group); err != nil {
			return err
		}
	}
	right := who.Topics.Of(topic)
	if cluster, isReply := strings.CutSuffix(topic, acl.ReplySuffix); topic == traceTopic || isReply && cluster == b.opts.ClusterName {
		if right = who.Topics[topic]; right != acl.Deny && needed == acl.Pub {
			return nil // clients send to these by themselves
		}
	} else if topic == undecidedTopic {
		right = who.Topics[topic]
	}
	switch {
	case right.Covers(needed):
		return nil
	case needed == acl.Pub:
		return who.Denied("send to topic", topic)
	}
	return who.Denied("read topic", topic)
}

// mayHandle is mayUse for a request that gets at the messages. A group's retries and
// dead letters are copies from its topics, so an account that is in the group only by
// its right to all groups must have the right to those topics too.
func (b *Broker) mayHandle(who *acl.Caller, needed acl.Right, topic string) error {
	err := b.mayUse(who, needed, topic)
	group, unnamed := unnamedGroupOf(who, topic)
	if err != nil || needed != acl.Sub || !unnamed {
		return err
	}
	b.replica.View(func(s *fsm.State) {
		for used := range groupOrEmpty(s, group).Since {
			if b.mayUse(who, acl.Sub, used) != nil {
				err = who.Denied(readCopies, group)
				return
			}
		}
	})
	return err
}

const readCopies = "read, without a right to the group by name or to all of its topics, the failed messages of"

// mayHaveCopy completes mayHandle: a copy outlives the group's memory of its topic,
// when either of the two is deleted.
func (b *Broker) mayHaveCopy(who *acl.Caller, record *message.Record) error {
	if group, unnamed := unnamedGroupOf(who, record.Topic); unnamed {
		if origin := record.Properties.Get(message.PropertyRetryTopic); origin != "" && b.mayUse(who, acl.Sub, origin) != nil {
			return who.Denied(readCopies, group)
		}
	}
	return nil
}

// unnamedGroupOf reports whether a topic holds the copies of a group to which who has no right by name.
func unnamedGroupOf(who *acl.Caller, topic string) (group string, unnamed bool) {
	if who.IsAdmin() {
		return "", false
	}
	group, copies := groupOfCopies(topic)
	return group, copies && who.Groups[group] != acl.Sub
}

func mayBeIn(who *acl.Caller, group string) error {
	if !who.IsAdmin() && who.Groups.Of(group) != acl.Sub {
		return who.Denied("use group", group)
	}
	return nil
}

// mayJoin says whether who may be the consumer that a heartbeat describes. It takes no lock.
func (b *Broker) mayJoin(who *acl.Caller, c *remoting.ConsumerData) error {
	err := mayBeIn(who, c.Group)
	for i := 0; i < len(c.Subscriptions) && err == nil; i++ {
		err = b.mayUse(who, acl.Sub, c.Subscriptions[i].Topic)
	}
	return err
}

// mayActAs refuses the client ID of a member that joined under another account.
func (b *Broker) mayActAs(who *acl.Caller, group, clientID string) error {
	if who.IsAdmin() {
		return nil
	}
	if err := mayBeIn(who, group); err != nil {
		return err
	}
	stamp := who.Stamp
	b.replica.View(func(s *fsm.State) {
		if member := groupOrEmpty(s, group).Members[clientID]; member != nil {
			stamp = member.Stamp
		}
	})
	if holder, err := b.gate.Caller(stamp); err == nil && holder.HasAccount() && stamp != who.Stamp {
		return who.Denied("act as another account's client", clientID)
	}
	return nil
}

// mayAnnounce checks one consumer of a heartbeat.
func (s *session) mayAnnounce(request *remoting.Command, clientID string, c *remoting.ConsumerData) error {
	who, err := s.gate.Caller(request.Remark)
	if err == nil {
		err = cmp.Or(s.mayJoin(who, c), s.mayActAs(who, c.Group, clientID))
	}
	return s.gate.Refuse(err)
}

// mayRead says whether who may read a topic as a group. Reading as the tools' group
// changes nothing, so it needs no right to that, unless the account is denied it by name.
func (b *Broker) mayRead(who *acl.Caller, topic, group string) error {
	if who.IsAdmin() {
		return nil
	}
	if err := b.mayHandle(who, acl.Sub, topic); err != nil || group == message.ToolsGroup && who.Groups[group] == "" {
		return err
	}
	return mayBeIn(who, group)
}

// mayDeliver checks a pull again, after its messages were read: it may have waited for long.
func (s *session) mayDeliver(p *pullRequest, records []byte) error {
	who, err := s.gate.Caller(p.stamp)
	if err != nil {
		return s.gate.Refuse(err)
	}
	err = s.mayRead(who, p.query.Topic, p.group)
	for _, unnamed := unnamedGroupOf(who, p.query.Topic); unnamed && len(records) > 0 && err == nil; {
		var record message.Record
		if records, err = record.Decode(records); err == nil {
			err = s.mayHaveCopy(who, &record)
		}
	}
	return s.gate.Refuse(err)
}

// isRefusal tells mayDeliver's errors from those of a read.
func isRefusal(err error) bool {
	_, coded := errors.AsType[*message.Error](err)
	return coded
}

// byHandler is the rule of a request whose handler checks the rights itself: a message's
// topic once it has read it, or each group of a heartbeat, so that one refusal does not
// cost a client its others.
func byHandler(*session, *acl.Caller, *remoting.Command) error { return nil }

func needs(role acl.Role) rule {
	return func(_ *session, who *acl.Caller, _ *remoting.Command) error { return who.Needs(role) }
}

func topicRight(right acl.Right) rule {
	return func(s *session, who *acl.Caller, request *remoting.Command) error {
		return s.mayHandle(who, right, request.Fields.Get("topic"))
	}
}

func sends(s *session, who *acl.Caller, request *remoting.Command) error {
	return s.mayUse(who, acl.Pub, request.Fields.Get(sendNamesOf(request.Code).topic))
}

func pulls(s *session, who *acl.Caller, request *remoting.Command) error {
	header, group := request.Reader(), request.Fields.Get("consumerGroup")
	if header.Int32Or("sysFlag", 0)&remoting.PullCommitOffset != 0 {
		if err := mayBeIn(who, group); err != nil {
			return err
		}
	}
	return s.mayRead(who, request.Fields.Get("topic"), group)
}

func consumes(groupField string) rule {
	return func(s *session, who *acl.Caller, request *remoting.Command) error {
		return cmp.Or(mayBeIn(who, request.Fields.Get(groupField)), s.mayUse(who, acl.Sub, request.Fields.Get("topic")))
	}
}

func sendsBack(_ *session, who *acl.Caller, request *remoting.Command) error {
	return mayBeIn(who, request.Fields.Get("group"))
}

func redrives(s *session, who *acl.Caller, request *remoting.Command) error {
	return s.mayHandle(who, acl.Sub, message.DeadLetterPrefix+request.Fields.Get("group"))
}

func locks(s *session, who *acl.Caller, request *remoting.Command) error {
	var body remoting.LockRequest
	err := remoting.Unmarshal(request.Body, &body)
	if err == nil {
		err = s.mayActAs(who, body.Group, body.ClientID)
	}
	for i := 0; i < len(body.Queues) && err == nil; i++ {
		err = s.mayUse(who, acl.Sub, body.Queues[i].Topic)
	}
	return err
}

// unregisters need not check a producer, whose ID bears its account's mark.
func unregisters(s *session, who *acl.Caller, request *remoting.Command) error {
	if group := request.Fields.Get("consumerGroup"); group != "" {
		return s.mayActAs(who, group, request.Fields.Get("clientID"))
	}
	return nil
}

// seesTopic lets everybody ask about the template, which is how the SDK pings.
func seesTopic(s *session, who *acl.Caller, request *remoting.Command) error {
	topic := request.Fields.Get("topic")
	if who.Monitors() || topic == message.TemplateTopic || s.mayUse(who, acl.Pub, topic) == nil {
		return nil
	}
	return s.mayUse(who, acl.Sub, topic)
}

// seesGroup also checks the topic, if the request names one.
func seesGroup(groupField string) rule {
	return func(s *session, who *acl.Caller, request *remoting.Command) error {
		if who.Monitors() {
			return nil
		}
		if err := mayBeIn(who, request.Fields.Get(groupField)); err != nil || request.Fields.Get("topic") == "" {
			return err
		}
		return seesTopic(s, who, request)
	}
}
