package remotingfront

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// clientPatience is how long a consumer has to answer a tool's question.
const clientPatience = 10 * time.Second

func (l *leader) callerOf(group, clientID string) (relay.Caller, error) {
	conn, err := l.subjects.Groups.ConsumerConn(group, clientID)
	if err != nil {
		return nil, err
	}
	return conn.Client.(*session).caller, nil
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

func (s *session) runningInfo(request *remoting.Command) (*remoting.Command, error) {
	fields := request.Fields
	return s.ask(fields.Get("consumerGroup"), fields.Get("clientId"), remoting.NewCommand(remoting.GetConsumerRunningInfo, fields...))
}

func (s *session) consumeDirectly(request *remoting.Command) (*remoting.Command, error) {
	header := request.Reader()
	group, clientID, id := header.Text("consumerGroup"), header.Text("clientId"), header.Text("msgId")
	_, position, err := message.ParseMessageID(id)
	if err := cmp.Or(header.Err, err); err != nil {
		return nil, err
	}
	record, err := s.subjects.Consuming.ByPosition(s.latest(), position)
	if err != nil {
		return nil, err
	}
	record.StoreHost = s.caller.Host()
	return s.ask(group, clientID, remoting.NewCommand(remoting.ConsumeMessageDirectly,
		remoting.Text("consumerGroup", group), remoting.Text("clientId", clientID), remoting.Text("msgId", id),
		remoting.Text("brokerName", s.opts.BrokerName), remoting.Text("topic", record.Topic)).WithBody(record.Append(nil)))
}

// consumerStatus gathers the offsets that the members hold in memory. Those that do not answer are left out.
func (s *session) consumerStatus(request *remoting.Command) (*remoting.Command, error) {
	group, only := request.Fields.Get("group"), request.Fields.Get("clientAddr")
	members := slices.DeleteFunc(s.replica.MemberIDs(group), func(id string) bool { return only != "" && id != only })
	if len(members) == 0 {
		return nil, message.Errorf(message.Failed, "group %.140q has no such live member", group)
	}
	body, separator := []byte(`{"consumerTable":{`), ""
	for _, id := range members {
		var status struct {
			Offsets remoting.QueueTable[int64] `json:"messageQueueTable"`
		}
		answer, err := s.ask(group, id, remoting.NewCommand(remoting.GetConsumerStatusOfOwner,
			remoting.Text("topic", request.Fields.Get("topic")), remoting.Text("group", group)))
		if err == nil && remoting.Unmarshal(answer.Body, &status) == nil {
			table := remoting.MarshalOffsetTable(status.Offsets)
			body, separator = fmt.Appendf(body, "%s%s:%s", separator, remoting.Marshal(id), table[len(`{"offsetTable":`):len(table)-1]), ","
		}
	}
	return remoting.OK().WithBody(append(body, "}}"...)), nil
}

func (s *session) allProducers(*remoting.Command) (*remoting.Command, error) {
	type info struct {
		ClientID string `json:"clientId"`
		Addr     string `json:"remoteIP"`
		Language string `json:"language"`
		Version  int32  `json:"version"`
	}
	byGroup := map[string][]info{}
	for _, c := range s.clients() {
		if c.Role == roleProducer && c.ClientID != "" {
			byGroup[c.Group] = append(byGroup[c.Group], info{c.ClientID, c.Addr, c.Language, c.Version})
		}
	}
	return remoting.JSONReply(struct {
		Data map[string][]info `json:"data"`
	}{byGroup}), nil
}
