package remotingfront

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	replyTimeout = 10 * time.Second
)

// noteRequester lets replies find a client before its first heartbeat, which the Go
// client may send 30 s after its first request. A connection can name one client.
// The name gets its account's mark, which the replier echoes, so that the reply
// cannot go to another account's client of the same name.
func (s *session) noteRequester(properties message.Properties) message.Properties {
	if !strings.Contains(string(properties), message.PropertyReplyToClient) {
		return properties
	}
	who, name := s.who.Load(), properties.Get(message.PropertyReplyToClient)
	if who.HasAccount() && name != "" && !acl.IsMarked(name) {
		name = who.Own(name)
		properties = properties.Without(message.PropertyReplyToClient).With(message.PropertyReplyToClient, name)
	}
	if who.Owns(name) {
		s.subjects.Groups.AwaitReplies(s.conn, name)
	}
	return properties
}

// sendReply stores the answer to a request message, and pushes it to the producer
// that waits for it.
func (s *session) sendReply(request *remoting.Command) (*remoting.Command, error) {
	names := sendNamesOf(request.Code)
	record, err := s.parseRecord(request, names)
	if err != nil {
		return nil, err
	}
	record.Properties, err = s.finishProperties(record.Properties.With(message.PropertyPushReplyTime, strconv.FormatInt(s.now(), 10)))
	if err != nil {
		return nil, err
	}
	create, err := s.chooseQueue(request, names, &record)
	if err != nil {
		return nil, err
	}
	results, err := s.lead.Do(create.Append(&record))
	if err != nil {
		return nil, err
	}
	stored := results[len(results)-1:]
	if err := refusal(stored[0], record.Topic, record.QueueID); err != nil {
		return nil, err
	}
	if err := s.push(request, names, &record); err != nil {
		return nil, err
	}
	return storedReply(s.caller.Host(), record.QueueID, stored), nil
}

func (s *session) push(request *remoting.Command, names *sendNames, record *message.Record) error {
	clientID := record.Properties.Get(message.PropertyReplyToClient)
	requester := s.producerSession(clientID)
	if requester != nil {
		if _, err := s.gate.Caller(requester.who.Load().Token); err != nil {
			requester = nil
		}
	}
	if requester == nil {
		return message.Errorf(message.Failed, "the requester %.255q is not connected to this broker", clientID)
	}
	push := remoting.NewCommand(remoting.PushReplyMessage,
		remoting.Text(longNames.group, request.Fields.Get(names.group)), remoting.Text(longNames.topic, record.Topic),
		remoting.Text(longNames.template, message.TemplateTopic), remoting.Number(longNames.templateQueues, 1),
		remoting.Number(longNames.queue, record.QueueID), remoting.Number(longNames.sysFlag, record.SysFlag),
		remoting.Number(longNames.bornTime, record.BornTime), remoting.Number(longNames.flag, record.Flag),
		remoting.Text(longNames.properties, string(record.Properties)), remoting.Number(longNames.reconsumed, record.ReconsumeTimes),
		remoting.Text("unitMode", "false"), remoting.Text("bornHost", record.BornHost.String()),
		remoting.Text("storeHost", requester.caller.Host().String()), remoting.Number("storeTimestamp", s.now()),
	).WithBody(record.Body)
	ctx, cancel := context.WithTimeout(context.Background(), replyTimeout)
	defer cancel()
	answer, err := requester.caller.Call(ctx, push)
	if err == nil {
		err = answer.Err()
	}
	if err != nil {
		return message.Errorf(message.Failed, "the requester %.255q did not take the reply: %v", clientID, err)
	}
	return nil
}

func (l *leader) producerSession(clientID string) *session {
	if conn := l.subjects.Groups.ProducerConn(clientID); conn != nil {
		return conn.Client.(*session)
	}
	return nil
}
