package remoting

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/message"
)

const (
	flagResponse = 0x1
	flagOneWay   = 0x2
)

// Command is one frame: a request or a reply.
type Command struct {
	Code     Code
	Version  int32
	Opaque   int32
	Flag     int32
	Language Language
	Binary   bool // the header is in RocketMQ's binary form, not JSON
	Remark   string
	Fields   Fields
	Body     []byte
	// Token says who made a request. Only acl.Gate.Admit sets it: a client's frame has no room for it.
	Token string
}

// NewCommand makes a request or a reply.
func NewCommand(code Code, fields ...Field) *Command {
	return &Command{Code: code, Language: LanguageGo, Version: Version, Fields: fields}
}

// OK makes a successful reply.
func OK(fields ...Field) *Command { return NewCommand(Success, fields...) }

// JSONReply makes a successful reply with a body.
func JSONReply[T any](body T) *Command { return OK().WithBody(Marshal(body)) }

// NotSupported makes the reply to an unknown request.
func NotSupported(code Code) *Command {
	return ErrorReply(Errorf(CodeNotSupported, "request code %d is not supported", code))
}

// WithBody sets the body and returns c.
func (c *Command) WithBody(body []byte) *Command {
	c.Body = body
	return c
}

// IsResponse reports whether c is a reply.
func (c *Command) IsResponse() bool { return c.Flag&flagResponse != 0 }

// IsOneWay reports whether the sender of c wants no reply.
func (c *Command) IsOneWay() bool { return c.Flag&flagOneWay != 0 }

// Size estimates the memory that c holds.
func (c *Command) Size() int {
	size := 128 + len(c.Remark) + len(c.Body)
	for _, f := range c.Fields {
		size += 32 + len(f.Key) + len(f.Value)
	}
	return size
}

// Clone returns a copy that shares no memory with c.
func (c *Command) Clone() *Command {
	clone := *c
	clone.Remark = strings.Clone(c.Remark)
	clone.Token = strings.Clone(c.Token)
	clone.Body = slices.Clone(c.Body)
	clone.Fields = make(Fields, len(c.Fields))
	for i, f := range c.Fields {
		clone.Fields[i] = Field{strings.Clone(f.Key), strings.Clone(f.Value)}
	}
	return &clone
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
