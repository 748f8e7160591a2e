package remotingfront

import (
	"context"
	"strings"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/producing"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const replyTimeout = 10 * time.Second

func (s *session) sendReply(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	send, err := s.decodeSend(request)
	if err != nil {
		return nil, rightsFirst(who.MaySend(send.Record.Topic), err)
	}
	if !remoting.FitsFrame(len(send.Record.Body), len(send.Record.Properties)) {
		return nil, message.Errorf(message.Illegal, "the reply and its properties are too large for a frame to the requester")
	}
	// The Go client marks a large reply as compressed without compressing it, and its
	// CreateReplyMessage makes replies with no body.
	anyBody := request.Language == remoting.LanguageGo && strings.HasSuffix(send.Record.Topic, message.ReplySuffix)
	receipt, err := s.subjects.Producing.Reply(who, &send, anyBody)
	if err != nil {
		return nil, err
	}
	sent := s.sentHeader(&receipt)
	return remoting.OK(sent.Fields()...), nil
}

// PushReply implements producing.Requester.
func (s *session) PushReply(group string, reply *message.Record) error {
	h := remoting.PushReplyHeader{
		Group: group, Topic: reply.Topic, Template: message.TemplateTopic, TemplateQueues: 1, Queue: reply.QueueID, SysFlag: reply.SysFlag,
		Flag: reply.Flag, BornTime: reply.BornTime, Properties: reply.Properties, Reconsumed: reply.ReconsumeTimes,
		BornHost: reply.BornHost.String(), StoreHost: s.caller.Host().String(), StoreTime: s.front.group.Now().UnixMilli(),
	}
	ctx, cancel := context.WithTimeout(context.Background(), replyTimeout)
	defer cancel()
	answer, err := s.caller.Call(ctx, remoting.NewCommand(remoting.PushReplyMessage, h.Fields()...).WithBody(reply.Body))
	if err != nil {
		return err
	}
	return answer.Err()
}

var _ producing.Requester = (*session)(nil)
