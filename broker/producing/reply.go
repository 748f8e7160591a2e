package producing

import (
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/message"
)

// Requester is a connection on which a producer waits for the replies to its request messages.
type Requester interface {
	// PushReply hands over a reply from a producer group, and waits until the client has taken it.
	PushReply(group string, reply *message.Record) error
}

// noteRequester lets replies find a client before its first heartbeat, which may come
// 30 s after its first request. The name gets its account's mark, which the replier echoes,
// so that the reply cannot go to another account's client of the same name.
func (p *Producing) noteRequester(who access.Principal, conn *groups.Conn, properties message.Properties) message.Properties {
	if !strings.Contains(string(properties), message.PropertyReplyToClient) {
		return properties
	}
	account, name := who.Account(), properties.Get(message.PropertyReplyToClient)
	if account.HasAccount() && name != "" && !acl.IsMarked(name) {
		name = account.Own(name)
		properties = properties.Without(message.PropertyReplyToClient).With(message.PropertyReplyToClient, name)
	}
	if account.Owns(name) {
		p.opts.Groups.AwaitReplies(conn, name)
	}
	return properties
}

// Reply stores the answer to a request message, and pushes it to the producer that waits for it.
// With anyBody, a body that is empty or cannot be expanded is passed on as a plain one.
func (p *Producing) Reply(who access.Principal, send *Send, anyBody bool) (Receipt, error) {
	record := &send.Record
	if err := who.MaySend(record.Topic); err != nil {
		return Receipt{}, err
	}
	if err := p.prepareReply(record, anyBody); err != nil {
		return Receipt{}, err
	}
	create, err := p.chooseQueue(who, send)
	if err != nil {
		return Receipt{}, err
	}
	results, err := p.lead.Do(create.Append(record))
	if err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Topic: record.Topic, Queue: record.QueueID, Results: results[len(results)-1:]}
	if err := refusal(receipt.Results[0], record.Topic, record.QueueID); err != nil {
		return Receipt{}, err
	}
	return receipt, p.push(send.Group, record)
}

func (p *Producing) prepareReply(record *message.Record, anyBody bool) (err error) {
	if err := p.checkRecord(record); err != nil {
		return err
	}
	if err := p.checkBody(record); err != nil {
		if !anyBody {
			return err
		}
		record.SysFlag &^= message.SysCompressed | message.SysCodecMask
	}
	now := strconv.FormatInt(p.opts.Now().UnixMilli(), 10)
	record.Properties, err = p.withBrokerProperties(record.Properties.With(message.PropertyPushReplyTime, now))
	return err
}

func (p *Producing) push(group string, record *message.Record) error {
	clientID := record.Properties.Get(message.PropertyReplyToClient)
	requester := p.requester(clientID)
	if requester == nil {
		return message.Errorf(message.Failed, "the requester %.255q is not connected to this broker", clientID)
	}
	if err := requester.PushReply(group, record); err != nil {
		return message.Errorf(message.Failed, "the requester %.255q did not take the reply: %v", clientID, err)
	}
	return nil
}

// requester returns nil for a client that is not connected, or whose account is gone.
func (p *Producing) requester(clientID string) Requester {
	conn := p.opts.Groups.ProducerConn(clientID)
	if conn == nil {
		return nil
	}
	if _, err := conn.Principal().Quiet().Current(); err != nil {
		return nil
	}
	requester, _ := conn.Client.(Requester)
	return requester
}
