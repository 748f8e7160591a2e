package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq/remoting"
)

// ErrLogExpired means that retention has taken the part of a log that was asked for.
var ErrLogExpired = errors.New("no longer in the log")

// LogRange is the part of a broker group's log that is committed and retained.
type LogRange = remoting.LogRange

// LogRange returns what a backup of a keelmq group must copy to hold all that was
// acknowledged before the call.
func (c *Client) LogRange(ctx context.Context, broker string) (LogRange, error) {
	return decode[LogRange](c.admin.call(ctx, broker, remoting.NewCommand(remoting.GetLogRange)))
}

// ReadLog returns one or more committed entries from index on, as they are stored.
func (c *Client) ReadLog(ctx context.Context, log LogRange, index uint64) ([]byte, error) {
	return c.readParts(ctx, remoting.ReadLog, log, index)
}

// ReadCheckpoint returns the file with the state before log.First, which must be above 1.
func (c *Client) ReadCheckpoint(ctx context.Context, log LogRange) ([]byte, error) {
	return c.readParts(ctx, remoting.ReadCheckpoint, log, log.First)
}

func (c *Client) readParts(ctx context.Context, code remoting.Code, log LogRange, index uint64) (whole []byte, _ error) {
	for {
		reply, err := c.admin.call(ctx, log.BrokerName, remoting.NewCommand(code,
			remoting.ReadLogHeader{Group: log.Group, Index: int64(index), Skip: int64(len(whole))}.Fields()...))
		if hasCode(err, remoting.QueryNotFound) {
			return nil, fmt.Errorf("entry %d is %w", index, ErrLogExpired)
		} else if err != nil {
			return nil, err
		}
		header, err := remoting.DecodeReadLogReply(reply)
		if err != nil || len(reply.Body) == 0 {
			return nil, fmt.Errorf("the broker's answer for entry %d is incomplete", index)
		}
		whole = append(whole, reply.Body...)
		if int64(len(whole)) >= header.Size {
			return whole, nil
		}
	}
}
