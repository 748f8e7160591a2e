package message

import (
	"errors"
	"fmt"
)

// Kind is why a request failed, in terms that every protocol can express.
type Kind uint8

const (
	// Failed is any other failure. A write that ends with it has an unknown outcome.
	Failed Kind = iota
	// Unavailable means that nothing was stored, and that the request may be repeated.
	Unavailable
	// Busy is Unavailable for a client that has too many requests waiting.
	Busy
	// Invalid is a request that can never succeed, and Illegal a message that can never be stored.
	Invalid
	Illegal
	// Forbidden is for want of a right, by a setting, or at a limit of the state.
	Forbidden
	NoTopic
	NoGroup
	// NotFound is a message, an offset or a setting that does not exist.
	NotFound
	// Conflict is a change to something that has changed since it was read.
	Conflict
	// BadFilter is a subscription that cannot be compiled.
	BadFilter
	// NoSubscription and StaleSubscription are pulls that come before their consumer has announced itself.
	NoSubscription
	StaleSubscription
	// Offline and Timeout are for a question to a consumer that is not connected, or does not answer.
	Offline
	Timeout
)

// Detail tells apart errors of one kind, so that no program has to read a Reason.
type Detail string

// The details. Their values go over the wire.
const (
	// BadCredentials and NoRight are Forbidden: for credentials that are missing or
	// wrong, and for an account that lacks a right or a role.
	BadCredentials Detail = "credentials"
	NoRight        Detail = "right"
	// NoMessage is a position in the log at which no message is stored.
	NoMessage Detail = "no_message"
	// LeaderLost is a request whose leader stepped down before it knew the outcome.
	LeaderLost Detail = "leader_lost"
	// Forgotten is a repeated send whose outcome no further repeat will tell.
	Forgotten Detail = "forgotten"
)

// Errorf is the package's Errorf, for an error with this detail.
func (d Detail) Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Reason: fmt.Sprintf(format, args...), Detail: d}
}

// Error is a refusal or a failure whose reason is fit for the client to see.
type Error struct {
	Kind   Kind
	Reason string
	// Detail may be empty.
	Detail Detail
}

func (e *Error) Error() string { return e.Reason }

// Errorf makes an *Error.
func Errorf(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Reason: fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of err, which is Failed unless it wraps an *Error.
func KindOf(err error) Kind {
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed.Kind
	}
	return Failed
}

// DetailOf returns the detail of err, if it wraps an *Error that has one.
func DetailOf(err error) Detail {
	if typed, ok := errors.AsType[*Error](err); ok {
		return typed.Detail
	}
	return ""
}

// ErrMalformed marks bytes that are not what their format requires.
var ErrMalformed = errors.New("malformed")

// Malformed returns an error that wraps ErrMalformed.
func Malformed(format string, args ...any) error {
	return fmt.Errorf("%w %s", ErrMalformed, fmt.Sprintf(format, args...))
}
