package client

import (
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Errors to match with [errors.Is]. One error may match several.
var (
	// ErrInvalid marks a bad option, name, filter or message.
	ErrInvalid = errors.New("invalid argument")
	// ErrUnavailable means that no node could serve the request in time.
	ErrUnavailable = errors.New("cluster unavailable")
	// ErrOutcomeUnknown marks a failed send whose message may have been stored.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrOutOfOrder means that a message was not sent because an earlier one with its
	// OrderKey has failed: see [Producer.Resume].
	ErrOutOfOrder = errors.New("an earlier message with its order key failed")
	// ErrTopicNotFound means that the topic does not exist.
	ErrTopicNotFound = errors.New("no such topic")
	// ErrTopicExists means that the topic exists with other settings.
	ErrTopicExists = errors.New("topic exists")
	// ErrPermission means that the account's rights, or a topic's or a group's settings, forbid the request.
	ErrPermission = errors.New("permission denied")
	// ErrAuthentication means that keelmq wants credentials, or other ones. It comes with ErrPermission.
	ErrAuthentication = errors.New("authentication failed")
	// ErrNoRight means that a keelmq account lacks a right or a role. It comes with ErrPermission.
	ErrNoRight = errors.New("the account lacks a right")
	// ErrUnsupported means that the broker does not know the request.
	ErrUnsupported = errors.New("not supported by this broker")
	// ErrClosed means that the client, producer or consumer has been closed.
	ErrClosed = errors.New("already closed")
)

// Response codes that only RocketMQ sends.
const (
	flushDiskTimeout  remoting.Code = 10
	slaveNotAvailable remoting.Code = 11
	flushSlaveTimeout remoting.Code = 12
	flowControl       remoting.Code = 215
	goAway            remoting.Code = 1500
)

// BrokerError is a refusal by a broker or a name server.
type BrokerError struct {
	// Code is RocketMQ's response code.
	Code   int
	Remark string
	detail message.Detail
}

func (e *BrokerError) Error() string { return fmt.Sprintf("%s (code %d)", e.Remark, e.Code) }

// Is matches the package's error for e's code.
func (e *BrokerError) Is(target error) bool {
	switch remoting.Code(e.Code) {
	case remoting.TopicNotExist:
		return target == ErrTopicNotFound
	case remoting.NoPermission:
		return target == ErrPermission || target == ErrAuthentication && e.detail == message.BadCredentials ||
			target == ErrNoRight && e.detail == message.NoRight
	case remoting.AccountChanged:
		return target == ErrAccountChanged
	case remoting.CodeNotSupported:
		return target == ErrUnsupported
	case remoting.MessageIllegal, remoting.SubscriptionParseFailed, remoting.InvalidParameter:
		return target == ErrInvalid
	}
	return false
}

func replyError(reply *remoting.Command) error {
	if reply.Code == remoting.Success {
		return nil
	}
	return &BrokerError{Code: int(reply.Code), Remark: strings.Clone(reply.Remark), detail: reply.Detail()}
}

func hasCode(err error, code remoting.Code) bool {
	refusal, ok := errors.AsType[*BrokerError](err)
	return ok && refusal.Code == int(code)
}

// notNow reports whether a reply says that nothing was done and a retry may help.
func notNow(code remoting.Code) bool {
	return code == remoting.ServiceNotAvailable || code == remoting.SystemBusy || code == flowControl || code == goAway
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// invalidName turns the verdict of the name checks into ErrInvalid.
func invalidName(err error) error {
	if coded, ok := errors.AsType[*message.Error](err); ok {
		return invalid("%s", coded.Reason)
	}
	return err
}
