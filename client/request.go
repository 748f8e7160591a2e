package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Request sends m and waits for a consumer's [Producer.Reply], until ctx ends or
// the send timeout passes. A reply that comes later, or while this producer is
// reconnecting, is lost.
func (p *Producer) Request(ctx context.Context, m Message) (*Delivery, error) {
	ctx, cancel := context.WithTimeout(ctx, p.sendTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	correlation, replies := rand.Text(), make(chan *Delivery, 1)
	p.requests.Store(correlation, replies)
	defer p.requests.Delete(correlation)
	properties := message.Properties("").With(propertyCorrelation, correlation).With(propertyReplyTo, p.session.id).
		With(propertyTTL, strconv.FormatInt(time.Until(deadline).Milliseconds(), 10))
	if _, err := p.sendWith(ctx, &m, envelope{properties: properties}); err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		reply.expand()
		// RocketMQ's Go client marks large replies as compressed, though they are not.
		reply.BodyErr = nil
		return reply, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("the request was stored, but no reply came: %w", context.Cause(ctx))
	case <-p.session.tasks.ctx.Done():
		return nil, ErrClosed
	}
}

// Reply answers a message that was sent with [Producer.Request], or with its
// equivalent in a RocketMQ client. The answer's Topic is not used.
func (p *Producer) Reply(ctx context.Context, request *Delivery, answer Message) error {
	cluster := request.Property(message.PropertyCluster)
	if cluster == "" || request.Property(propertyReplyTo) == "" {
		return invalid("message %s is not a request", request.ID)
	}
	e := envelope{properties: message.Properties("").With(propertyType, "reply")}
	for _, name := range []string{propertyCorrelation, propertyReplyTo, propertyTTL} {
		e.properties = e.properties.With(name, request.Property(name))
	}
	body, properties, err := p.encode(&answer, &e, nil)
	if err != nil {
		return err
	}
	now := time.Now()
	p.mu.Lock()
	id := string(p.ids.append(nil, now))
	p.mu.Unlock()
	// The requester is certain to be connected to the group that took its request.
	queue := Queue{Topic: cluster + message.ReplySuffix, BrokerName: request.Queue.BrokerName}
	_, err = p.session.call(ctx, queue.BrokerName, p.sendRequest(remoting.SendReplyMessageV2, queue, e.sysFlag, now,
		message.Properties(properties).With(message.PropertyUniqueKey, id), body))
	return err
}

func (p *Producer) serveReply(conn *remoting.Conn, push *remoting.Command) {
	h, _ := remoting.DecodePushReply(push) // a reply is worth having without one of its fields
	reply := new(Delivery)
	reply.fill(&message.Record{
		Topic: h.Topic, SysFlag: h.SysFlag, BornTime: h.BornTime, StoreTime: h.StoreTime, Properties: h.Properties, Body: push.Body,
	}, "")
	if replies, ok := p.requests.LoadAndDelete(reply.Property(propertyCorrelation)); ok {
		replies.(chan *Delivery) <- reply
	}
	conn.Reply(push, remoting.NewCommand(remoting.Success))
}
