package remoting

import (
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/message"
)

// NotSupported makes the reply to an unknown request.
func NotSupported(code Code) *Command {
	if reason := whyNotSupported[code]; reason != "" {
		return ErrorReply(Errorf(CodeNotSupported, "request code %d is not supported: %s", code, reason))
	}
	return ErrorReply(Errorf(CodeNotSupported, "request code %d is not supported", code))
}

// Err returns nil for a successful reply, and an *Error for any other.
func (c *Command) Err() error {
	if c.Code == Success {
		return nil
	}
	return &Error{Code: c.Code, Remark: strings.Clone(c.Remark)}
}

// Error is a reply that reports a failure.
type Error struct {
	Code   Code
	Remark string
}

// Errorf makes an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Remark: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (code %d)", e.Remark, e.Code) }

// codeOf is the reply's code for each kind of error.
var codeOf = map[message.Kind]Code{
	message.Failed:            SystemError,
	message.Unavailable:       ServiceNotAvailable,
	message.Busy:              SystemBusy,
	message.Invalid:           InvalidParameter,
	message.Illegal:           MessageIllegal,
	message.Forbidden:         NoPermission,
	message.NoTopic:           TopicNotExist,
	message.NoGroup:           GroupNotExist,
	message.NotFound:          QueryNotFound,
	message.Conflict:          AccountChanged,
	message.BadFilter:         SubscriptionParseFailed,
	message.NoSubscription:    SubscriptionNotExist,
	message.StaleSubscription: SubscriptionNotLatest,
	message.Offline:           ConsumerNotOnline,
	message.Timeout:           ConsumeTimeout,
}

// detailField is keelmq's own field of an error's reply.
const detailField = "keelmqDetail"

// Detail returns what a reply says of its error beyond the code, if anything.
func (c *Command) Detail() message.Detail {
	return message.Detail(strings.Clone(c.Fields.Get(detailField)))
}

// ErrorReply turns err into a reply. An error without a kind or a code gets SystemError.
func ErrorReply(err error) *Command {
	reply := NewCommand(SystemError)
	reply.Remark = err.Error()
	if typed, ok := errors.AsType[*message.Error](err); ok {
		reply.Code, reply.Remark = codeOf[typed.Kind], typed.Reason
		if typed.Detail != "" {
			reply.Fields = Fields{Text(detailField, string(typed.Detail))}
		}
	} else if coded, ok := errors.AsType[*Error](err); ok {
		reply.Code, reply.Remark = coded.Code, coded.Remark
	}
	return reply
}

// KindOf returns the kind of error that a reply's code stands for.
func KindOf(code Code) message.Kind {
	for kind, its := range codeOf {
		if its == code {
			return kind
		}
	}
	return message.Failed
}
