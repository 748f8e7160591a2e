package grpcfront

import (
	"strings"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// ok is shared by all responses, which only read it.
var ok = &v2.Status{Code: v2.Code_OK, Message: "OK"}

// refuse returns a refusal for which the protocol has a code of its own. That travels as the error's detail.
func refuse(code v2.Code, format string, args ...any) error {
	return message.Detail(code.String()).Errorf(message.Invalid, format, args...)
}

var errLite = refuse(v2.Code_NOT_IMPLEMENTED, "this broker has no lite topics: use a FIFO topic, with a message group for each stream")

// codeOf is the status of each kind of error that has no code of its own.
var codeOf = map[message.Kind]v2.Code{
	message.Unavailable: v2.Code_HA_NOT_AVAILABLE,
	message.Busy:        v2.Code_TOO_MANY_REQUESTS,
	message.Invalid:     v2.Code_BAD_REQUEST,
	message.Illegal:     v2.Code_BAD_REQUEST,
	message.Forbidden:   v2.Code_FORBIDDEN,
	message.NoTopic:     v2.Code_TOPIC_NOT_FOUND,
	message.NoGroup:     v2.Code_CONSUMER_GROUP_NOT_FOUND,
	message.NotFound:    v2.Code_NOT_FOUND,
	message.BadFilter:   v2.Code_ILLEGAL_FILTER_EXPRESSION,
}

// statusOf returns the status of a call, or of one of its entries, that ended with err.
func statusOf(err error) *v2.Status {
	if err == nil {
		return ok
	}
	detail := message.DetailOf(err)
	code, isKnown := codeOf[message.KindOf(err)]
	if own, hasOwn := v2.Code_value[string(detail)]; hasOwn {
		code = v2.Code(own)
	} else if detail == message.BadCredentials {
		code = v2.Code_UNAUTHORIZED
	} else if !isKnown {
		code = v2.Code_INTERNAL_SERVER_ERROR
	}
	return &v2.Status{Code: code, Message: strings.ToValidUTF8(err.Error(), "?")}
}

// streamError returns a refusal for a call whose response cannot carry it.
func streamError(err error) error {
	code, refusal := codes.InvalidArgument, statusOf(err)
	switch refusal.Code {
	case v2.Code_UNAUTHORIZED:
		code = codes.Unauthenticated
	case v2.Code_FORBIDDEN:
		code = codes.PermissionDenied
	case v2.Code_TOPIC_NOT_FOUND, v2.Code_CONSUMER_GROUP_NOT_FOUND:
		code = codes.NotFound
	case v2.Code_TOO_MANY_REQUESTS, v2.Code_HA_NOT_AVAILABLE:
		code = codes.ResourceExhausted
	case v2.Code_NOT_IMPLEMENTED:
		code = codes.Unimplemented
	}
	return status.Error(code, refusal.Message)
}

// errorIn returns the error that a reply of the relay stands for, if any.
func errorIn(reply *remoting.Command) error {
	if reply.Code == remoting.Success {
		return nil
	}
	return reply.Detail().Errorf(remoting.KindOf(reply.Code), "%s", reply.Remark)
}

// isTransient reports whether a failure says nothing about the request itself.
func isTransient(err error) bool {
	kind := message.KindOf(err)
	return kind == message.Failed || kind == message.Unavailable || kind == message.Busy
}
