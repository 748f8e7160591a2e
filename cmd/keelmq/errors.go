package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
)

// Exit statuses.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnavailable = 3
	exitNotFound    = 4
	exitDegraded    = 5
)

// failure is an error with its exit status and what to do next.
type failure struct {
	error
	status int
	hint   string
}

func (f *failure) Unwrap() error { return f.error }

func explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return &failure{err, f.status, f.hint}
	}
	if coded, ok := errors.AsType[cli.ExitCoder](err); ok {
		if strings.HasPrefix(err.Error(), "No help topic") {
			return &failure{err, exitUsage, `Run "keelmq --help" for the commands.`}
		}
		return &failure{err, coded.ExitCode(), ""}
	}
	f := &failure{error: err, status: exitFailed}
	switch {
	case errors.Is(err, client.ErrUnavailable):
		f.status, f.hint = exitUnavailable, `Run "keelmq status" to see which nodes are up.`
	case errors.Is(err, client.ErrTopicNotFound):
		f.status, f.hint = exitNotFound, `Run "keelmq topic list" to see the topics, or "keelmq topic create" to make one.`
	case errors.Is(err, client.ErrGroupNotFound):
		f.status, f.hint = exitNotFound, `Run "keelmq group list" to see the groups, or "keelmq group create" to make one.`
	case errors.Is(err, client.ErrMessageNotFound):
		f.status, f.hint = exitNotFound, `It may have expired, or still be delayed or undecided: run "keelmq pending" to see those.`
	case errors.Is(err, client.ErrUnsupported):
		f.hint = "Only keelmq serves this. For RocketMQ's brokers, use mqadmin."
	case errors.Is(err, client.ErrTopicExists):
		f.hint = `Run "keelmq topic update" to change it.`
	case errors.Is(err, client.ErrAuthentication):
		f.hint = "Give an account with --access-key, and its secret key with --secret-file or " + secretVariable + "."
	case errors.Is(err, client.ErrNoRight):
		f.hint = `An admin can give the right with "keelmq user update".`
	case errors.Is(err, client.ErrPermission):
		f.hint = `Run "keelmq topic describe" to see the topic's permission.`
	case errors.Is(err, client.ErrInvalid):
		f.status = exitUsage
	}
	if errors.Is(err, client.ErrOutcomeUnknown) {
		f.hint = strings.TrimSpace("The message may have been stored: look before you send it again. " + f.hint)
	}
	return f
}

// report prints err and returns the exit status.
func report(w io.Writer, err error) int {
	f := explain(err)
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(w, "keelmq:", printable(strings.TrimSuffix(line, "\n")))
	}
	if f.hint != "" {
		fmt.Fprintln(w, f.hint)
	}
	return f.status
}
