package grpcfront

import (
	"cmp"
	"errors"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// withPopCode gives a refusal of package popping the code that the protocol has for it.
func withPopCode(err error) error {
	switch {
	case errors.Is(err, popping.ErrStaleHandle):
		return refuse(v2.Code_INVALID_RECEIPT_HANDLE, "%v", err)
	case errors.Is(err, popping.ErrInvisibleTime):
		return refuse(v2.Code_ILLEGAL_INVISIBLE_TIME, "%v", err)
	}
	return raftlog.Repeatable(err)
}

func parseHandle(text string) (popping.Handle, error) {
	h, err := popping.ParseHandle(text)
	if err != nil {
		return h, refuse(v2.Code_INVALID_RECEIPT_HANDLE, "the receipt handle %.60q is not one that this broker gave", text)
	}
	return h, nil
}

// checkNamespace refuses a group or a topic of another namespace.
func (s *session) checkNamespace(who access.Principal, group, topic *v2.Resource) error {
	return s.subjects.Namespaces.Check(who, topic.GetResourceNamespace(), group.GetName(), topic.GetName())
}

func (s *session) acknowledge(who access.Principal, command *remoting.Command, responder relay.Responder) error {
	request, err := decode[v2.AckMessageRequest](command.Body)
	if err != nil {
		return err
	}
	if len(request.Entries) == 0 || len(request.Entries) > popping.MaxHandles {
		return refuse(v2.Code_BAD_REQUEST, "an acknowledgement has 1 to %d entries", popping.MaxHandles)
	}
	if err := s.checkNamespace(who, request.Group, request.Topic); err != nil {
		return err
	}
	response := &v2.AckMessageResponse{}
	var handles []popping.Handle
	var parsed []*v2.AckMessageResultEntry
	for _, entry := range request.Entries {
		h, err := parseHandle(entry.ReceiptHandle)
		result := &v2.AckMessageResultEntry{MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, Status: statusOf(err)}
		if response.Entries = append(response.Entries, result); err == nil {
			handles, parsed = append(handles, h), append(parsed, result)
		}
	}
	return s.subjects.Popping.Acknowledge(who, request.Group.GetName(), request.Topic.GetName(), handles, func(each []error, err error) {
		if err != nil {
			relay.Respond(responder, nil, withPopCode(err))
			return
		}
		for i, err := range each {
			parsed[i].Status = statusOf(withPopCode(err))
		}
		response.Status = response.Entries[0].Status
		for _, entry := range response.Entries {
			if entry.Status.Code != response.Entries[0].Status.Code {
				response.Status = &v2.Status{Code: v2.Code_MULTIPLE_RESULTS, Message: "the entries have different results"}
			}
		}
		responder.Reply(replyWith(response))
	})
}

func ackFailed(body []byte, status *v2.Status) proto.Message {
	response := &v2.AckMessageResponse{Status: status}
	if request, err := decode[v2.AckMessageRequest](body); err == nil && len(request.Entries) <= popping.MaxHandles {
		for _, entry := range request.Entries {
			response.Entries = append(response.Entries, &v2.AckMessageResultEntry{MessageId: entry.MessageId, ReceiptHandle: entry.ReceiptHandle, Status: status})
		}
	}
	return response
}

func (s *session) changeInvisible(who access.Principal, command *remoting.Command, responder relay.Responder) error {
	request, err := decode[v2.ChangeInvisibleDurationRequest](command.Body)
	if err != nil {
		return err
	}
	h, malformed := parseHandle(request.ReceiptHandle)
	if err := cmp.Or(s.checkNamespace(who, request.Group, request.Topic), malformed); err != nil {
		return err
	}
	done := func(err error) {
		relay.Respond(responder, replyWith(&v2.ChangeInvisibleDurationResponse{Status: ok, ReceiptHandle: request.ReceiptHandle}), withPopCode(err))
	}
	group, topic := request.Group.GetName(), request.Topic.GetName()
	return withPopCode(s.subjects.Popping.ChangeInvisible(who, group, topic, h, request.InvisibleDuration.AsDuration(), request.GetSuspend(), done))
}

// changeFailed returns the handle, since Java and Go keep the one in a failed response too.
func changeFailed(body []byte, status *v2.Status) proto.Message {
	request, err := decode[v2.ChangeInvisibleDurationRequest](body)
	if err != nil || body == nil {
		return nil
	}
	return &v2.ChangeInvisibleDurationResponse{Status: status, ReceiptHandle: request.ReceiptHandle}
}

func (s *session) deadLetter(who access.Principal, command *remoting.Command) ([]byte, error) {
	request, err := decode[v2.ForwardMessageToDeadLetterQueueRequest](command.Body)
	if err != nil {
		return nil, err
	}
	h, malformed := parseHandle(request.ReceiptHandle)
	if err := cmp.Or(s.checkNamespace(who, request.Group, request.Topic), malformed); err != nil {
		return nil, err
	}
	err = s.subjects.Popping.DeadLetter(who, request.Group.GetName(), request.Topic.GetName(), h)
	if errors.Is(err, popping.ErrStaleHandle) { // another consumer has the message, and Java would ask again for ever
		err = nil
	}
	return encode(&v2.ForwardMessageToDeadLetterQueueResponse{Status: ok}), err
}
