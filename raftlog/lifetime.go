package raftlog

import (
	"context"
	"runtime"
	"sync"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
)

// lifetime is the node's time in the group. Any part may end it, and the first cause stands.
type lifetime struct {
	// ctx ends when the node stops, with the fault as its cause if there was one.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// workers are the goroutines that Close waits for.
	workers    sync.WaitGroup
	logger     hclog.Logger
	complaints rate.Sometimes
}

// fail stops the node if err is not nil, and returns err.
func (l *lifetime) fail(err error) error {
	if err != nil {
		l.cancel(err)
	}
	return err
}

// abort stops the node and ends the calling goroutine. It is for the places where
// the library answers an error with a panic, which would bury the cause.
func (l *lifetime) abort(err error) {
	l.cancel(err)
	runtime.Goexit()
}

// complain logs an error that recurs with every retry, now and then.
func (l *lifetime) complain(message string, err error) {
	l.complaints.Do(func() { l.logger.Error(message, "error", err) })
}
