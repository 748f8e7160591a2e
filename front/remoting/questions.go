package remotingfront

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// RocketMQ's tools ask consumers questions through the broker. Both sides speak this protocol,
// so the front passes them on by itself.

// clientPatience is how long a consumer has to answer a tool's question.
const clientPatience = 10 * time.Second

func (s *session) callerOf(group, clientID string) (relay.Caller, error) {
	conn, err := s.subjects.Groups.ConsumerConn(group, clientID)
	if err != nil {
		return nil, err
	}
	member, speaksRemoting := conn.Client.(*session)
	if !speaksRemoting {
		return nil, message.Errorf(message.Invalid, "client %.140q uses gRPC, over which this broker asks no questions", clientID)
	}
	return member.caller, nil
}

// ask passes a question to a consumer. The answer's body stays opaque: each client has its own dialect.
func (s *session) ask(group, clientID string, question *remoting.Command) (*remoting.Command, error) {
	member, err := s.callerOf(group, clientID)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, clientPatience)
	defer cancel()
	answer, err := member.Call(ctx, question)
	if err != nil {
		return nil, message.Errorf(message.Timeout, "client %.140q did not answer: %v", clientID, err)
	}
	if answer.Code >= remoting.EndSession { // a relaying node would take it for the leader's word
		answer.Code = remoting.SystemError
	}
	return remoting.OK().WithBody(answer.Body), answer.Err()
}

func (s *session) runningInfo(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	if err := who.Needs(acl.Admin); err != nil {
		return nil, err
	}
	h := remoting.DecodeRunningInfo(request)
	return s.ask(h.Group, h.ClientID, remoting.NewCommand(remoting.GetConsumerRunningInfo, request.Fields...))
}

func (s *session) consumeDirectly(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	h, malformed := remoting.DecodeConsumeDirectly(request)
	_, position, err := message.ParseMessageID(h.MessageID)
	if err := cmp.Or(who.Needs(acl.Admin), malformed, err); err != nil {
		return nil, err
	}
	record, err := s.subjects.Consuming.ByPosition(who, position)
	if err != nil {
		return nil, err
	}
	record.StoreHost = s.caller.Host()
	h.BrokerName, h.Topic = s.front.opts.BrokerName, record.Topic
	return s.ask(h.Group, h.ClientID, remoting.NewCommand(remoting.ConsumeMessageDirectly, h.Fields()...).WithBody(record.Append(nil)))
}

// consumerStatus gathers the offsets that the members hold in memory. Those that do not answer are left out.
func (s *session) consumerStatus(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	h := remoting.DecodeConsumerStatus(request)
	group, only := h.Group, h.ClientID
	members := slices.DeleteFunc(s.front.replica.MemberIDs(group), func(id string) bool { return only != "" && id != only })
	if len(members) == 0 {
		return nil, message.Errorf(message.Failed, "group %.140q has no such live member", group)
	}
	body, separator := []byte(`{"consumerTable":{`), ""
	for _, id := range members {
		var status struct {
			Offsets remoting.QueueTable[int64] `json:"messageQueueTable"`
		}
		answer, err := s.ask(group, id, remoting.NewCommand(remoting.GetConsumerStatusOfOwner, h.Fields()...))
		if err == nil && remoting.Unmarshal(answer.Body, &status) == nil {
			table := remoting.MarshalOffsetTable(status.Offsets)
			body, separator = fmt.Appendf(body, "%s%s:%s", separator, remoting.Marshal(id), table[len(`{"offsetTable":`):len(table)-1]), ","
		}
	}
	return remoting.OK().WithBody(append(body, "}}"...)), nil
}
