package message

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxClientID is the longest client ID, in bytes.
const MaxClientID = 255

// IsText reports whether s survives JSON unchanged, and is fit for a log line.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }

// CheckClientID refuses an ID that cannot be stored or logged. It may be empty.
func CheckClientID(id string) error {
	if len(id) > MaxClientID || !IsText(id) {
		return Errorf(Invalid, "a client ID is text of at most %d bytes", MaxClientID)
	}
	return nil
}

// IsSystemGroup reports whether a group is one of those that RocketMQ's tools use without creating them.
func IsSystemGroup(name string) bool {
	return name == ToolsGroup || name == RedriveGroup || strings.HasPrefix(name, "CID_RMQ_SYS_")
}

// IsRefusal tells an *Error, which is about the request, from a failure of the node.
func IsRefusal(err error) bool {
	_, typed := errors.AsType[*Error](err)
	return typed
}
