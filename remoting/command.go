package remoting

import (
	"slices"
	"strings"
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
	// ReleaseBody, if set, lends Body to the connection that sends the command, which saves a copy.
	// It is called at most once, when Body may be changed again, and must not block.
	ReleaseBody func()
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
	clone.Body, clone.ReleaseBody = slices.Clone(c.Body), nil
	clone.Fields = make(Fields, len(c.Fields))
	for i, f := range c.Fields {
		clone.Fields[i] = Field{strings.Clone(f.Key), strings.Clone(f.Value)}
	}
	return &clone
}
