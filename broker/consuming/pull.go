package consuming

import (
	"cmp"
	"errors"
	"runtime"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

const (
	maxPullCount     = 4096
	defaultPullBytes = 1 << 20
	maxPullBytes     = 4 << 20
	maxHold          = time.Minute
)

// Pull starts a pull, which goes on in the background. Unless it returns an error, the receiver gets
// the outcome. Call it in the order of the connection's requests, since a pull may commit an offset.
func (r *Reader) Pull(who access.Principal, p *Pull, receiver Receiver) error {
	if err := r.consuming.checkPull(who, &p.PullRequest); err != nil {
		return err
	}
	p.prepare(who, receiver)
	if p.Commits && p.CommitOffset >= 0 {
		if err := r.commitWithPull(p); err != nil {
			return err
		}
	}
	cost, err := r.limits.Admit(p.Size)
	if err != nil {
		return err
	}
	if r.limits.Crowded() { // then no connection is read faster than it is served
		r.takeSlot(p)
	}
	go func() {
		growStack()
		defer r.limits.Dismiss(cost)
		defer r.freeSlot(p)
		if err := r.serve(p); err != nil {
			receiver.Failed(err)
		}
	}()
	return nil
}

func (c *Consuming) checkPull(who access.Principal, request *PullRequest) error {
	if request.Commits {
		if err := who.MayBeIn(request.Group); err != nil {
			return err
		}
	}
	if err := who.MayReadAs(request.Group, request.Topic); err != nil {
		return err
	}
	if err := c.opts.Namespaces.Claim(who, request.Namespace, request.Group, request.Topic); err != nil {
		return err
	}
	return c.opts.Groups.Check(request.Group)
}

func (p *Pull) prepare(who access.Principal, receiver Receiver) {
	p.who, p.receiver = who, receiver
	p.query = fsm.Query{
		Topic: p.Topic, Queue: p.Queue, Offset: p.Offset, Host: p.Host, ForJava: p.ForJava, ForCPP: p.ForCPP,
		MaxCount: int(min(max(p.MaxCount, 1), maxPullCount)),
		MaxBytes: int(min(cmp.Or(max(p.MaxBytes, 0), defaultPullBytes), maxPullBytes)),
	}
	p.claim = claim{GroupQueue: p.GroupQueue, offset: p.Offset, life: p.Life, seeks: p.Seeks, kept: !p.OwnSubscription || p.Seeks || p.Commits}
	p.Hold = min(p.Hold, maxHold)
	if p.Life == AnyLife { // a client that asks for the queue's life gets it at once
		p.Hold = 0
	}
}

// growStack gets the stack that a pull needs while there are no frames to move. Growing
// on the way down took a twelfth of the time of a pull.
//
//go:noinline
func growStack() {
	var room [5 << 10]byte
	runtime.KeepAlive(&room)
}

// serve replies, unless it returns an error. It goes round once more whenever the held pull wakes.
func (r *Reader) serve(p *Pull) error {
	c, confirmed := r.consuming, false
	var timeout <-chan time.Time
	for {
		replied, err := r.locate(p)
		if replied || err != nil {
			return err
		}
		page, err := r.read(p)
		if page.Count > 0 || err != nil {
			return err
		}

		if page.Stopped {
			page.More = afterRivalPause()
		}

		status := PullAgain
		switch {
		case page.Next < page.Min || page.Next > page.Max:
			if !confirmed { // a deposed leader lags, and would rewind the group
				if err := c.lead.Barrier(); err != nil {
					return err
				}
				confirmed = true
				continue
			}
			if p.query.Skip != nil && page.Next < page.Min && p.who.Quiet().MayBeIn(p.Group) == nil {
				if err := c.opts.RetryKept(p.GroupQueue); err != nil {
					return err
				}
			}
			status, page.Next = OffsetMoved, c.offsetWithin(p, &page)
		case page.More != nil && p.Hold > 0 && (page.Next == p.Offset || timeout != nil):
			if timeout == nil {
				timeout = time.After(p.Hold)
			}
			select {
			case <-page.More:
				p.query.Offset = page.Next
				continue
			case <-r.ctx.Done(): // asked again at once, it reaches the next leader
			case <-timeout:
				if page.Next == p.Offset {
					status = NothingNew
				}
			}
		case page.Next == p.Offset:
			status = NothingNew
		}
		c.opts.Traffic.FoundNothing()
		p.reply(status, &page)
		return nil
	}
}

// locate settles what the pull reads now, and from where. If the consumer must go on from
// another offset, it replies with that.
func (r *Reader) locate(p *Pull) (replied bool, err error) {
	if err := r.applyTerms(p); err != nil {
		return false, err
	}
	if p.reset.Reset != 0 {
		replied, err = r.followReset(p)
		if replied || err != nil {
			return replied, err
		}
	}
	return r.checkLife(p)
}

// applyTerms checks that the pull is allowed, and gives its query the filter that applies now.
func (r *Reader) applyTerms(p *Pull) error {
	c := r.consuming
	p.claim.clientID = r.conn.ClientID(p.Group)
	terms := c.replica.PullTerms(p.GroupQueue, p.claim.clientID, !p.OwnSubscription)
	if err := c.opts.Groups.CheckStatus(terms.Group); err != nil {
		return err
	}
	subscription, err := p.subscriptionUnder(&terms)
	if err != nil {
		return err
	}
	if p.flow == nil {
		p.flow = c.opts.Traffic.Pulling(p.Topic, p.Group, p.Queue, p.claim.clientID)
	}
	p.query.Skip = nil
	if terms.Popped && !terms.Broadcasting { // the group has switched from POP
		p.query.Skip = func(offset int64) bool { return c.replica.Acknowledged(p.GroupQueue, offset) }
	}
	p.filter, err = r.filterFor(groupTopic{p.Group, p.Topic}, subscription)
	if err != nil {
		return err
	}
	p.query.Tags, p.query.Match, p.reset = p.filter.tags, p.filter.match, terms.Reset
	return r.spareRivals(p, &terms)
}

func (p *Pull) subscriptionUnder(terms *fsm.PullTerms) (subscription fsm.Subscription, err error) {
	switch {
	case !terms.TopicExists:
		err = topics.NotFound(p.Topic)
	case terms.TopicPerm&message.PermRead == 0:
		err = message.Errorf(message.Forbidden, "topic %s may not be read", p.Topic)
	case p.Queue < 0 || p.Queue >= terms.Readable:
		err = message.Errorf(message.Invalid, "topic %s has %d queues to read, so no queue %d", p.Topic, terms.Readable, p.Queue)
	case !terms.Group.Settings.Consume:
		err = message.Errorf(message.Forbidden, "group %s may not consume", p.Group)
	case !terms.Group.Settings.Broadcast && terms.Broadcasting:
		err = message.Errorf(message.Forbidden, "group %s may not consume by broadcast", p.Group)
	case p.OwnSubscription:
		subscription = p.Subscription
	case !terms.Subscribed:
		err = message.Errorf(message.NoSubscription, "no live member of group %s subscribes to topic %s", p.Group, p.Topic)
	case terms.Subscription.Version >= p.Subscription.Version:
		subscription = terms.Subscription
	case p.Subscription.Type == fsm.ExpressionTag:
		// The heartbeat is on its way. Clients check tags themselves, so sending
		// them everything meanwhile is right, and an error would cost them 3 s.
	default:
		err = message.Errorf(message.StaleSubscription, "the heartbeat with this subscription has not arrived yet")
	}
	return subscription, err
}

// read reads a page, and replies with it if it has any message.
func (r *Reader) read(p *Pull) (page fsm.Page, err error) {
	c := r.consuming
	// It waits for a repair out here, where it keeps no other pull from reading.
	err = c.replica.Log().ReadWhole(func() (err error) {
		page, err = r.readWithinBudget(p)
		return err
	})
	switch {
	case errors.Is(err, fsm.ErrNoQueue):
		err = topics.NotFound(p.Topic)
	case err != nil && !message.IsRefusal(err):
		c.complaints.Do(func() {
			c.opts.Logger.Error("cannot read a queue", "topic", p.Topic, "queue", p.Queue, "offset", p.query.Offset, "error", err)
		})
	}
	return page, err
}

// readWithinBudget returns an empty page if the connection ends while it waits for memory.
func (r *Reader) readWithinBudget(p *Pull) (page fsm.Page, err error) {
	r.takeSlot(p)
	defer r.freeSlot(p)
	open := r.limits.BeginPage()
	if !open {
		return fsm.Page{Next: p.query.Offset, Min: p.query.Offset, Max: p.query.Offset}, nil
	}
	page, err = r.consuming.sendPage(p, r.limits.Congested())
	r.limits.EndPage()
	if !errors.Is(err, fsm.ErrTooLarge) {
		return page, err
	}
	open = r.limits.QueueReply(r.ctx, func() { page, err = r.consuming.sendPage(p, false) })
	if !open {
		return fsm.Page{Next: p.query.Offset, Min: page.Min, Max: page.Max}, nil
	}
	return page, err
}

func (r *Reader) takeSlot(p *Pull) {
	if !p.hasSlot {
		r.limits.Pages.Acquire()
		p.hasSlot = true
	}
}

func (r *Reader) freeSlot(p *Pull) {
	if p.hasSlot {
		r.limits.Pages.Release()
		p.hasSlot = false
	}
}

func (c *Consuming) sendPage(p *Pull, small bool) (fsm.Page, error) {
	query := p.query
	if small {
		query.MaxBytes, query.Strict = min(query.MaxBytes, admission.SmallPage), true
	}
	buffer := newPageBuffer()
	page, err := c.replica.Read(buffer.records[:0], query)
	buffer.records = page.Records
	if err == nil {
		err = p.mayReceive(page.Records)
	}
	if err == nil && page.Count > 0 {
		c.opts.Traffic.Delivered(p.flow, page.Count, len(page.Records))
		p.replyLending(Found, &page, buffer.release)
	} else {
		buffer.release()
	}
	page.Records = nil // a held pull must not keep the buffer
	return page, err
}

// mayReceive checks the rights again, after the messages were read: the pull may have waited for long.
func (p *Pull) mayReceive(records []byte) error {
	who, err := p.who.Current()
	if err != nil {
		return err
	}
	if err := who.MayReadAs(p.Group, p.Topic); err != nil {
		return err
	}
	return who.MayReceive(p.Topic, records)
}

// offsetWithin returns where a pull from outside the queue goes on.
func (c *Consuming) offsetWithin(p *Pull, page *fsm.Page) int64 {
	next := page.Next
	if next < 0 { // the client failed to learn its group's offset
		next = c.replica.GroupOffset(p.GroupQueue).Offset
	} else if missed := page.Min - next; missed > 0 && p.Group != message.ToolsGroup {
		p.flow.AddMissed(missed)
		c.complaints.Do(func() {
			c.opts.Logger.Warn("a consumer fell behind retention and skips messages", "group", p.Group, "topic", p.Topic, "queue", p.Queue, "missed", missed)
		})
	}
	return min(max(next, page.Min), page.Max)
}
