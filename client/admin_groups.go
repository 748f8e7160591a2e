package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// ErrGroupNotFound means that no broker group knows the consumer group.
var ErrGroupNotFound = errors.New("no such group")

// What keelmq's brokers report. RocketMQ's answer with [ErrUnsupported].
type (
	// GroupSummary is a consumer group's figures on one broker group.
	GroupSummary = remoting.GroupSummary
	// GroupDetail adds its members and queues.
	GroupDetail = remoting.GroupDetail
	// Move is one queue's part of an offset reset.
	Move = remoting.Move
	// Overview is a broker group's topics, clients and rates.
	Overview = remoting.Overview
)

// gather asks each broker group. One that answers with the code absent has no part in the result.
func gather[T any](ctx context.Context, c *Client, request *remoting.Command, absent remoting.Code) ([]T, error) {
	brokers, err := c.names.cluster(ctx)
	if err != nil {
		return nil, err
	}
	all := []T{}
	for _, broker := range brokers {
		part, err := decode[T](c.admin.call(ctx, broker.Name, request))
		if err == nil {
			all = append(all, part)
		} else if !hasCode(err, absent) {
			return nil, fmt.Errorf("%s: %w", broker.Name, err)
		}
	}
	return all, nil
}

// Overview returns what a broker group holds and does.
func (c *Client) Overview(ctx context.Context, broker string) (Overview, error) {
	if err := c.checkBroker(ctx, broker); err != nil {
		return Overview{}, err
	}
	return decode[Overview](c.admin.call(ctx, broker, remoting.NewCommand(remoting.GetOverview)))
}

// Groups lists the consumer groups by name and broker group.
func (c *Client) Groups(ctx context.Context) ([]GroupSummary, error) {
	parts, err := gather[[]GroupSummary](ctx, c, remoting.NewCommand(remoting.ListGroups), remoting.Success)
	groups := append([]GroupSummary{}, slices.Concat(parts...)...)
	slices.SortStableFunc(groups, func(a, b GroupSummary) int { return cmp.Compare(a.Name, b.Name) })
	return groups, err
}

// Group describes a consumer group on each broker group that knows it.
func (c *Client) Group(ctx context.Context, name string) ([]GroupDetail, error) {
	return c.describeGroup(ctx, name, false)
}

func (c *Client) describeGroup(ctx context.Context, name string, deadLettersOnly bool) ([]GroupDetail, error) {
	if err := invalidName(message.CheckGroup(name)); err != nil {
		return nil, err
	}
	parts, err := gather[GroupDetail](ctx, c, remoting.NewCommand(remoting.DescribeGroup, remoting.DescribeGroupHeader{Group: name, DeadLettersOnly: deadLettersOnly}.Fields()...), remoting.GroupNotExist)
	if err == nil && len(parts) == 0 {
		err = fmt.Errorf("%w: %s", ErrGroupNotFound, name)
	}
	return parts, err
}

// CreateGroup creates a consumer group where it is missing. Only a broker that
// does not create groups on first use needs it.
func (c *Client) CreateGroup(ctx context.Context, name string) error {
	parts, err := c.Group(ctx, name)
	if err != nil && !errors.Is(err, ErrGroupNotFound) {
		return err
	}
	brokers, err := c.names.cluster(ctx)
	request := remoting.NewCommand(remoting.UpdateGroup).WithBody(remoting.Marshal(remoting.DefaultGroupConfig(name)))
	for _, broker := range brokers {
		if err == nil && !slices.ContainsFunc(parts, func(g GroupDetail) bool { return g.Broker == broker.Name }) {
			_, err = c.admin.call(ctx, broker.Name, request)
		}
	}
	return err
}

// DeleteGroup deletes a consumer group with its offsets, retries and dead letters.
// It refuses while the group has members, which would only bring it back.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	parts, err := c.Group(ctx, name)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if part.Members > 0 {
			return fmt.Errorf("group %s has live members, such as %s: stop them first", name, part.Clients[0].ClientID)
		}
	}
	for _, prefix := range []string{message.RetryTopicPrefix, message.DeadLetterPrefix} {
		if err := c.DeleteTopic(ctx, prefix+name); err != nil && !errors.Is(err, ErrTopicNotFound) {
			return err
		}
	}
	for _, part := range parts {
		request := remoting.NewCommand(remoting.DeleteGroup, remoting.DeleteGroupHeader{Group: name, Offsets: true}.Fields()...)
		if _, err := c.admin.call(ctx, part.Broker, request); err != nil {
			return err
		}
	}
	return nil
}

// AllQueues stands for every queue of a topic.
const AllQueues = -1

// UnknownOffset is a move's From in a group whose members keep their own offsets, as broadcast
// consumers do. A reset moves only those that are connected.
const UnknownOffset = -1

// PlanReset returns how a consumer group would move in one queue of a topic, or
// in [AllQueues]. It changes nothing: see [Client.Reset].
func (c *Client) PlanReset(ctx context.Context, group, topic string, queueID int, to Position) ([]Move, error) {
	header := remoting.ResetHeader{Group: group, Topic: topic, Queue: int32(min(max(queueID, AllQueues), math.MaxInt32)), Time: -1, Offset: -1}
	switch to.kind {
	case earliest:
		header.Offset = 0
	case atOffset:
		header.Offset = max(to.value, 0)
	case atTime:
		header.Time = max(to.value, 0)
	}
	shares, err := c.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	var moves []Move
	for _, share := range shares {
		part, err := decode[[]Move](c.admin.call(ctx, share.Broker, remoting.NewCommand(remoting.PlanReset, header.Fields()...)))
		if err != nil {
			return nil, err
		}
		moves = append(moves, part...)
	}
	return moves, nil
}

// Reset stores new offsets for a consumer group, whether or not it is running.
// Live members drop what they have fetched, and go on from there.
func (c *Client) Reset(ctx context.Context, group string, moves []Move) error {
	parts := map[Queue][]Move{}
	for _, m := range moves {
		share := Queue{BrokerName: m.BrokerName, Topic: m.Topic}
		parts[share] = append(parts[share], m)
	}
	for share, part := range parts {
		request := remoting.NewCommand(remoting.ApplyReset, remoting.ApplyResetHeader{Group: group, Topic: share.Topic}.Fields()...)
		if err := c.checkBroker(ctx, share.BrokerName); err != nil {
			return err
		}
		if _, err := c.admin.call(ctx, share.BrokerName, request.WithBody(remoting.Marshal(part))); err != nil {
			return err
		}
	}
	return nil
}

// deadLetterQueues returns the queues that hold a group's dead letters, with
// Committed at the first that is kept and has not been redriven.
func (c *Client) deadLetterQueues(ctx context.Context, group string) (queues []remoting.GroupQueue, err error) {
	parts, err := c.describeGroup(ctx, group, true)
	for _, part := range parts {
		for _, q := range part.DeadLetterQueues {
			q.Committed = q.End - q.Lag
			queues = append(queues, q)
		}
	}
	return queues, err
}

// DeadLetters returns up to limit of a group's dead letters that have not been redriven, oldest first.
func (c *Client) DeadLetters(ctx context.Context, group string, limit int) ([]*Delivery, error) {
	queues, err := c.deadLetterQueues(ctx, group)
	var all []*Delivery
	for _, q := range queues {
		for offset := q.Committed; err == nil && offset < q.End && len(all) < limit; {
			var page []*Delivery
			if page, err = c.readQueue(ctx, q.Queue, offset, limit-len(all)); len(page) == 0 {
				break
			}
			all, offset = append(all, page...), page[len(page)-1].Offset+1
		}
	}
	return all, err
}

// Redrive gives up to limit of a group's oldest dead letters back to that group
// alone, each once and with all its retries restored. It returns how many.
func (c *Client) Redrive(ctx context.Context, group string, limit int64) (count int64, err error) {
	queues, err := c.deadLetterQueues(ctx, group)
	if err != nil {
		return 0, err
	}
	for _, q := range queues {
		// The end is fixed now, so a message that fails again is not taken twice.
		for next, end := q.Committed, q.Committed+min(q.Lag, limit-count); next < end; {
			header := remoting.RedriveHeader{Group: group, Queue: q.QueueID, Before: end}
			reply, err := c.admin.call(ctx, q.BrokerName, remoting.NewCommand(remoting.Redrive, header.Fields()...))
			if err != nil {
				return count, err
			}
			reached, err := remoting.DecodeRedriven(reply)
			if err != nil || reached.Next <= next {
				return count, cmp.Or(err, errors.New("the dead letters were deleted meanwhile"))
			}
			count, next = count+min(reached.Next, end)-next, reached.Next
		}
	}
	return count, nil
}
