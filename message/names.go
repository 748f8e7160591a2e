package message

import (
	"net"
	"regexp"
	"strconv"
	"strings"
)

// Names with a fixed meaning.
const (
	// TemplateTopic is the topic whose route producers use to create a new one.
	TemplateTopic    = "TBW102"
	RetryTopicPrefix = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

// ToolsGroup is the group as which tools read, and which never has offsets.
const ToolsGroup = "TOOLS_CONSUMER"

// TraceTopic is where clients write their traces unless told otherwise.
const TraceTopic = "RMQ_SYS_TRACE_TOPIC"

// Bits of a topic's permission.
const (
	PermInherit   = 1
	PermWrite     = 2
	PermRead      = 4
	PermReadWrite = PermRead | PermWrite
)

// MaxGroupLength is the longest group name whose retry topic still fits a record.
const MaxGroupLength = MaxTopicLength - len(RetryTopicPrefix)

// CheckTopic says what, if anything, is wrong with a topic's name.
func CheckTopic(name string) error { return checkName("topic", name, MaxTopicLength) }

// CheckGroup says what, if anything, is wrong with a consumer group's name.
func CheckGroup(name string) error { return checkName("group", name, MaxGroupLength) }

// CheckAddr refuses an address that is not host:port, or that would break the
// Go client's way of reading a route.
func CheckAddr(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if n, _ := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || len(addr) > 300 || !addrPattern.MatchString(addr) {
		return Errorf(Invalid, "address %.80q is not host:port", addr)
	}
	return nil
}

var addrPattern = regexp.MustCompile(`^[\w.:\[\]-]+:\d+$`)

func checkName(kind, name string, limit int) error {
	illegal := func(r rune) bool {
		legal := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("%|_-", r)
		return !legal
	}
	if name == "" || len(name) > limit || strings.ContainsFunc(name, illegal) {
		return Errorf(Invalid,
			"%s name %.140q is not 1 to %d of the characters a-z, A-Z, 0-9, %%, |, _ and -", kind, name, limit)
	}
	return nil
}
