package client

import (
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Subscription is a topic and at most one filter on it.
type Subscription struct {
	Topic string
	// Tags is a list of tags such as "paid || refunded". Empty or "*" is all.
	Tags string
	// SQL is an SQL92 condition on properties, such as "amount > 100".
	SQL string
}

// subscription is the wire form. RocketMQ filters the pulls of a group's Java
// members by the hashes in the newest heartbeat, which may be ours.
type subscription struct {
	remoting.Subscription
	Tags   []string `json:"tagsSet"`
	Hashes []int32  `json:"codeSet"`
}

func (s Subscription) compile() (*subscription, error) {
	if err := invalidName(message.CheckTopic(s.Topic)); err != nil {
		return nil, err
	}
	tags, sql := strings.TrimSpace(s.Tags), strings.TrimSpace(s.SQL)
	wire := &subscription{
		Topic: s.Topic, Type: remoting.ExpressionTag, Expression: "*", Version: time.Now().UnixMilli(),
		Tags: []string{}, Hashes: []int32{},
	}
	switch {
	case tags != "" && sql != "":
		return nil, invalid("topic %s has both a tag filter and an SQL filter; SQL can test TAGS", s.Topic)
	case sql != "":
		wire.Type, wire.Expression = remoting.ExpressionSQL92, sql
	case tags != "" && tags != "*":
		wire.Expression = tags
		for tag := range strings.SplitSeq(tags, "||") {
			if tag = strings.TrimSpace(tag); tag != "" {
				wire.Tags, wire.Hashes = append(wire.Tags, tag), append(wire.Hashes, javaHash(tag))
			}
		}
		if len(wire.Tags) == 0 {
			return nil, invalid("tag filter %q names no tag", tags)
		}
	}
	return wire, nil
}

// matches repeats the broker's tag check, since RocketMQ compares only hashes.
func (s *subscription) matches(tag string) bool {
	return len(s.Tags) == 0 || slices.Contains(s.Tags, tag)
}

func javaHash(s string) (hash int32) {
	for _, unit := range utf16.Encode([]rune(s)) {
		hash = 31*hash + int32(unit)
	}
	return hash
}
