package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// ErrMessageNotFound means that there is no such message, or that it has expired.
var ErrMessageNotFound = errors.New("no such message")

// maxFound is how many messages with one key a broker group is asked for.
const maxFound = 64

func decodeDeliveries(body []byte, broker string) (all []*Delivery, err error) {
	for len(body) > 0 {
		var record message.Record
		if body, err = record.Decode(body); err != nil {
			return nil, err
		}
		d := new(Delivery)
		d.fill(&record, broker)
		d.expand()
		all = append(all, d)
	}
	return all, nil
}

// readQueue returns what one pull finds.
func (c *Client) readQueue(ctx context.Context, q Queue, offset int64, count int) ([]*Delivery, error) {
	header := remoting.PullHeader{
		Group: readerGroup, Topic: q.Topic, Queue: q.QueueID, Offset: offset, MaxCount: int32(min(count, pullMessages)),
		SysFlag: remoting.PullSubscription, Subscription: remoting.Subscription{Expression: "*"},
	}
	reply, err := c.admin.call(ctx, q.BrokerName, remoting.NewCommand(remoting.PullMessage, header.Fields()...))
	if hasCode(err, remoting.PullNotFound) || hasCode(err, remoting.PullOffsetMoved) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decodeDeliveries(reply.Body, q.BrokerName)
}

// MessagesAt returns the message at an offset of a queue, from each broker group that has one there.
func (c *Client) MessagesAt(ctx context.Context, topic string, queueID int32, offset int64) ([]*Delivery, error) {
	return c.search(ctx, topic, fmt.Sprintf("at offset %d of queue %d", offset, queueID), func(share Topic) ([]*Delivery, error) {
		found, err := c.readQueue(ctx, Queue{BrokerName: share.Broker, Topic: topic, QueueID: queueID}, offset, 1)
		_, refused := errors.AsType[*BrokerError](err)
		if refused && (queueID < 0 || int(queueID) >= share.ReadQueues) { // it is not a draining queue either
			return nil, nil
		}
		return found, err
	})
}

// MessagesByKey returns a topic's messages that have a key or an ID, newest first:
// at most 64 from each broker group.
func (c *Client) MessagesByKey(ctx context.Context, topic, key string) ([]*Delivery, error) {
	return c.search(ctx, topic, fmt.Sprintf("with key or ID %q", key), func(share Topic) ([]*Delivery, error) {
		return c.queryKey(ctx, share.Broker, topic, key)
	})
}

func (c *Client) queryKey(ctx context.Context, broker, topic, key string) ([]*Delivery, error) {
	if key == "" {
		return nil, invalid("the key is empty")
	}
	header := remoting.KeyQueryHeader{Topic: topic, Key: key, End: math.MaxInt64, MaxCount: maxFound}
	reply, err := c.admin.call(ctx, broker, remoting.NewCommand(remoting.QueryMessage, header.Fields()...))
	if hasCode(err, remoting.QueryNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decodeDeliveries(reply.Body, broker)
}

// MessagesByID returns a topic's messages with an ID, or the one with that offset
// ID. An ID has several if a send was repeated. The address in an offset ID is never dialled.
func (c *Client) MessagesByID(ctx context.Context, topic, id string) ([]*Delivery, error) {
	id = strings.TrimSpace(id)
	return c.search(ctx, topic, fmt.Sprintf("with ID %q", id), func(share Topic) ([]*Delivery, error) {
		found, err := c.queryKey(ctx, share.Broker, topic, id)
		_, position, malformed := message.ParseMessageID(id)
		if found != nil || err != nil || malformed != nil {
			return found, err
		}
		reply, err := c.admin.call(ctx, share.Broker, remoting.NewCommand(remoting.ViewMessageByID, remoting.ViewHeader{Topic: topic, Position: position}.Fields()...))
		if refusal, ok := errors.AsType[*BrokerError](err); ok && refusal.detail == message.NoMessage {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		found, err = decodeDeliveries(reply.Body, share.Broker)
		return slices.DeleteFunc(found, func(d *Delivery) bool { return d.Queue.Topic != topic }), err
	})
}

func (c *Client) search(ctx context.Context, topic, what string, find func(Topic) ([]*Delivery, error)) ([]*Delivery, error) {
	shares, err := c.Topic(ctx, topic)
	if err != nil {
		return nil, err
	}
	var all []*Delivery
	for _, share := range shares {
		found, err := find(share)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if all == nil {
		return nil, fmt.Errorf("%w in topic %s %s", ErrMessageNotFound, topic, what)
	}
	slices.SortStableFunc(all, func(a, b *Delivery) int { return b.StoredAt.Compare(a.StoredAt) })
	return all, nil
}

// Fate is what has become of a message in one consumer group.
type Fate struct {
	Group string `json:"group"`
	// State is one of the constants below.
	State string `json:"state"`
}

// Values of [Fate.State].
const (
	// Waiting means that the group has not committed the message yet.
	Waiting = "waiting"
	// InFlight means that a POP consumer has had it, and has not acknowledged it: it is being handled, or waits for a retry.
	InFlight = "in flight"
	// Passed means that the group's offset is past it or POP is done with it, and that no failure is on record. A broker
	// cannot tell whether the group handled it, or a filter, a reset or a later start left it out.
	Passed = "passed"
	// Consumed is the former name of Passed.
	//
	// Deprecated: use Passed.
	Consumed = Passed
	// RetryPending means that it failed, and that its next retry is not due yet.
	RetryPending = "retry pending"
	// Retried means that it failed, and was offered again.
	Retried = "retried"
	// DeadLetter means that it failed for good, and has not been offered since.
	DeadLetter = "dead letter"
	// Broadcast means that the group's members keep their own offsets.
	Broadcast = "broadcast"
)

// Fates says what has become of a message in each group that reads its topic.
func (c *Client) Fates(ctx context.Context, d *Delivery) ([]Fate, error) {
	broker, header := d.Queue.BrokerName, remoting.StatsTopicHeader{Topic: d.Queue.Topic}
	list, err := decode[remoting.GroupList](c.admin.call(ctx, broker, remoting.NewCommand(remoting.GetGroupsOfTopic, header.Fields()...)))
	if err != nil {
		return nil, err
	}
	fates := []Fate{}
	for _, group := range slices.Sorted(slices.Values(list.Groups)) {
		state, err := c.fate(ctx, d, group)
		if err != nil {
			return nil, err
		}
		fates = append(fates, Fate{group, state})
	}
	return fates, nil
}

func (c *Client) fate(ctx context.Context, d *Delivery, group string) (string, error) {
	broker := d.Queue.BrokerName
	stats, err := decode[remoting.ConsumeStats](c.admin.call(ctx, broker, remoting.NewCommand(remoting.GetConsumeStats,
		remoting.ConsumeStatsHeader{Group: group, OnlyQueue: d.Queue.QueueID, About: &d.Offset}.Fields()...)))
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(stats.Queues)), func(q Queue) bool { return q.Topic == d.Queue.Topic }) {
		return Broadcast, nil
	}
	progress := stats.Queues[d.Queue]
	if progress.InFlight {
		return InFlight, nil
	}
	// Before the copies, so that a retry that falls due meanwhile is found there.
	query := remoting.PendingQuery{Filter: PendingFilter{Topic: message.RetryTopicPrefix + group, ID: d.ID}}
	retries, err := c.pendingPages(ctx, broker, query, remoting.ListPending)
	if err != nil && !errors.Is(err, ErrUnsupported) {
		return "", err
	}
	if retries.TimerCount > 0 {
		return RetryPending, nil
	}
	state, newest := Passed, d.position
	if progress.ConsumerOffset <= d.Offset && !progress.Acknowledged {
		state = Waiting
	}
	for prefix, meaning := range map[string]string{message.RetryTopicPrefix: Retried, message.DeadLetterPrefix: DeadLetter} {
		copies, err := c.queryKey(ctx, broker, prefix+group, d.ID)
		if err != nil {
			return "", err
		}
		for _, later := range copies {
			if later.position > newest {
				state, newest = meaning, later.position
			}
		}
	}
	return state, nil
}
