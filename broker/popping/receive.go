package popping

import (
	"cmp"
	"context"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

const (
	// AllQueues is the Queue of a Request for any of a topic's messages.
	AllQueues = -1
	maxHold   = time.Minute
	// minSearch is how long a receive goes on past messages that it cannot have, however short its hold.
	minSearch = time.Second
)

// ErrInvisibleTime refuses an invisible time that is out of range.
var ErrInvisibleTime = message.Errorf(message.Invalid, "the invisible time must be above zero, or zero in a change, and at most %v", message.MaxInvisibleTime)

// Request asks for messages of a topic that nobody else in a group holds.
type Request struct {
	Group, Topic, Namespace string
	Queue                   int32
	// Subscription chooses among the new messages. The whole group is done with those that no member wants.
	Subscription fsm.Subscription
	// MaxCount is taken to be from 1 to fsm.MaxDelivered.
	MaxCount int32
	// Invisible is how long the messages are hidden, and Hold how long to wait for one.
	Invisible, Hold time.Duration
	// Patience, unless zero, is how long the client waits for the reply.
	Patience time.Duration
	// FromFirst starts a new group at the oldest message, even in a queue that retention has reached.
	FromFirst bool
	// Ordered keeps the order of each message group, even if the group is not orderly.
	Ordered bool
	// OrderedByTopic is for a consumer that cannot ask for order. A topic of mixed type then keeps the order of
	// its message groups, and leaves its other messages free.
	OrderedByTopic bool
	// OnePerMessageGroup is for a consumer that cannot keep the order within a batch. It counts only where order is kept.
	OnePerMessageGroup bool
	// WithRetries adds the group's retry topic, for a consumer that does not read that by itself.
	WithRetries bool
	// A client that repeats an AttemptID has lost its reply, and gets the same messages.
	ClientID, AttemptID string
	// Renew hides the messages for as long as the client lives, and not for Invisible.
	Renew bool
}

// Delivery is a message that a consumer is given.
type Delivery struct {
	// Record has the topic that a retry first had, and its ReconsumeTimes is one below Attempt.
	Record  message.Record
	Handle  Handle
	Attempt int32
	// Invisible is the least time for which it is hidden.
	Invisible time.Duration
}

// Consumer serves the receives of one connection.
type Consumer struct {
	popping *Popping
	reader  *consuming.Reader
	limits  *admission.Client
}

// Consumer returns the Consumer of a connection.
func (p *Popping) Consumer(reader *consuming.Reader, limits *admission.Client) *Consumer {
	return &Consumer{popping: p, reader: reader, limits: limits}
}

// receive is a Request in progress.
type receive struct {
	*Popping
	Request
	consumer *Consumer
	ctx      context.Context
	who      access.Principal
	receipt  int32
	// ungroupedAreFree exempts the messages without a message group from the order that is kept.
	ungroupedAreFree bool
	// topic is that of the request, and retries is nil unless it asks for those.
	topic, retries *source
	// attempt is nil if the request has no holder.
	attempt *attempt
	// holdEnds is closed at the end of the hold, and of ctx.
	holdEnds <-chan struct{}
}

// Receive waits for messages, and calls deliver once if it gets any. deliver must not block, and may keep nothing of
// the records. The caller has admitted the request. ctx must end with the connection and with the leadership.
func (c *Consumer) Receive(ctx context.Context, who access.Principal, request Request, deliver func([]Delivery)) error {
	p := c.popping
	r := &receive{Popping: p, Request: request, consumer: c, ctx: ctx, who: who, receipt: p.receiptFor(&request)}
	if err := r.check(); err != nil {
		return err
	}
	r.topic = r.open(r.Topic)
	defer p.lines.leave(r.topic.line)
	if err := r.readTerms(r.topic); err != nil { // so that no refusal waits for its turn
		return err
	}
	r.orderByTopic()
	if retryTopic := message.RetryTopicPrefix + r.Group; r.WithRetries && r.Topic != retryTopic {
		r.retries = r.open(retryTopic)
		r.retries.retries = true
		defer p.lines.leave(r.retries.line)
	}
	lost, err := r.beginAttempt()
	if err != nil {
		return err
	}
	defer r.endAttempt()

	picks, err := r.repeat(lost)
	if err == nil && len(picks) == 0 {
		picks, err = r.search()
	}
	if len(picks) == 0 {
		p.opts.Traffic.FoundNothing()
		return err
	}
	return r.handOver(picks, deliver)
}

func (r *receive) check() error {
	if err := cmp.Or(r.who.MayBeIn(r.Group), r.who.MayReadAs(r.Group, r.Topic)); err != nil {
		return err
	}
	if err := r.opts.Namespaces.Claim(r.who, r.Namespace, r.Group, r.Topic); err != nil {
		return err
	}
	if r.Renew {
		r.Invisible = r.opts.RenewalGrace
	}
	r.MaxCount, r.Hold = min(max(r.MaxCount, 1), fsm.MaxDelivered), min(r.Hold, maxHold)
	switch {
	case r.Invisible <= 0 || r.Invisible > message.MaxInvisibleTime:
		return ErrInvisibleTime
	case r.Renew && r.ClientID == "":
		return message.Errorf(message.Invalid, "automatic renewal needs a client ID")
	}
	return nil
}

// orderByTopic keeps the order that a topic promises, for a consumer that has not asked for any.
func (r *receive) orderByTopic() {
	terms := &r.topic.terms
	if r.Ordered || terms.Group.Settings.Orderly {
		return
	}
	kind := topics.MessageType(terms.Topic)
	r.ungroupedAreFree = kind == topics.MixedType && r.OrderedByTopic
	if kind == topics.FIFOType || r.ungroupedAreFree {
		r.Ordered, r.OnePerMessageGroup = true, true // the consumer does not know that it must keep order
	}
}

// search returns the messages that Commit has granted, or none if the hold ends first.
func (r *receive) search() ([]pick, error) {
	hold, cancel := context.WithTimeout(r.ctx, r.Hold)
	defer cancel()
	r.holdEnds = hold.Done()
	for giveUp := time.Now().Add(max(r.Hold, minSearch)); time.Now().Before(giveUp); {
		if !r.consumer.limits.BeginPage() { // a client that does not read gets no more
			break
		}
		r.consumer.limits.EndPage()
		plan, err := r.await()
		if plan == nil {
			return nil, err
		}
		picks, err := plan.outcome()
		if len(picks) > 0 || err != nil {
			r.watchLastAttempts(picks, attemptLimit(&plan.source.terms.Group.Settings))
			return picks, err
		}
	}
	return nil, nil
}

// await returns a plan that has been submitted, or nil.
func (r *receive) await() (*plan, error) {
	if r.topic.rivals == nil { // or it would keep out the one that it waits for
		turn := r.topic.line.turn(r.Queue)
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-r.holdEnds: // it still looks once
		}
	}
	for r.ctx.Err() == nil {
		due := after(r.now(), maxHold)
		var retriesChanged, retriesSettled <-chan struct{}
		if r.retries != nil {
			// A retry topic that is absent or closed is no reason to fail the request.
			if plan, err := r.submit(r.retries); err == nil && plan.wait != nil {
				return plan, nil
			} else if err == nil {
				due = min(due, plan.due)
			}
			retriesChanged, retriesSettled = r.retries.terms.Changed, r.retries.settled
		}
		plan, err := r.submit(r.topic)
		if err != nil || plan.wait != nil {
			return plan, err
		}
		select {
		case <-r.topic.terms.Changed:
		case <-r.topic.settled:
		case <-retriesChanged:
		case <-retriesSettled:
		case <-time.After(time.Duration(min(due, plan.due)-r.now()) * time.Millisecond):
		case <-r.holdEnds:
			return nil, nil
		}
	}
	return nil, nil
}
