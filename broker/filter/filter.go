// Package filter compiles subscriptions into tests on a message's properties.
// A compiled Filter never changes, and may be used from many goroutines.
package filter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const (
	// MaxLength bounds an expression, in bytes.
	MaxLength = 64 << 10
	// MaxDepth bounds an SQL92 expression's nesting. Lists joined by AND or OR are flat.
	MaxDepth = 100
)

// Filter chooses messages. The zero Filter chooses all.
type Filter struct {
	// Tags, if not nil, is every tag that can match.
	Tags []string
	// Match is nil if every message matches.
	Match func(message.Properties) bool
}

// Compile returns the filter for an expression of a kind, TAG or SQL92.
func Compile(kind, expression string) (Filter, error) {
	if len(expression) > MaxLength {
		return Filter{}, fmt.Errorf("the expression has %d bytes, and the limit is %d", len(expression), MaxLength)
	}
	switch kind {
	case "", fsm.ExpressionTag:
		return compileTags(expression), nil
	case fsm.ExpressionSQL92:
		return compileSQL(expression)
	}
	return Filter{}, fmt.Errorf("expression type %.40q is not supported", kind)
}

// compileTags compares the tags themselves: their hashes collide, and differ
// between the Java and Go clients.
func compileTags(expression string) Filter {
	var tags []string
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	if len(tags) == 0 || len(tags) == 1 && tags[0] == "*" {
		return Filter{}
	}
	return Filter{Tags: tags, Match: func(p message.Properties) bool {
		return slices.Contains(tags, p.Get(message.PropertyTags))
	}}
}
