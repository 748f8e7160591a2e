package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/remoting"
)

const (
	// Brokers keep a queue's lock for 60 s. Trusting it for half of that leaves
	// the other half for a handler that has just begun.
	leaseTime    = 30 * time.Second
	leaseRenewal = 10 * time.Second
	// failurePause follows a request that was refused or has timed out.
	failurePause = time.Second
)

var errLockLost = errors.New("the lock on the queue was lost")

// claim is a consumer's hold on one queue: it locks the queue, finds the start,
// fetches and commits, and at last drains, commits and unlocks.
type claim struct {
	window
	consumer     *Consumer
	queue        Queue
	subscription *subscription
	start        Position
	locks        bool
	room         signal

	// wanted ends when the queue is to be given up, and held when that is done.
	wanted, held    context.Context
	giveUp, abandon context.CancelFunc
	// started gets the outcome of the first try to open the queue.
	started chan error
	done    chan struct{}
	err     error // of giving it up; set before done is closed

	committing  sync.Mutex
	committed   int64
	committedAt time.Time
}

func newClaim(c *Consumer, queue Queue, s *subscription, start Position) *claim {
	q := &claim{
		consumer: c, queue: queue, subscription: s, start: start, locks: c.ordered && c.shared,
		room: newSignal(), started: make(chan error, 1), done: make(chan struct{}), committed: -1,
	}
	q.held, q.abandon = context.WithCancel(c.session.tasks.ctx)
	q.wanted, q.giveUp = context.WithCancel(q.held)
	return q
}

func (q *claim) String() string {
	return fmt.Sprintf("queue %d of %s on %s", q.queue.QueueID, q.queue.Topic, q.queue.BrokerName)
}

func (q *claim) run() {
	c := q.consumer
	var fetcher sync.WaitGroup
	if q.acquire() {
		fetcher.Go(q.fetch)
		if err := q.keep(); err != nil {
			c.report(err, "read %v", q)
			q.abandon()
		}
	}
	q.err = q.release()
	fetcher.Wait()
	c.mu.Lock()
	closing := c.closing
	if !closing { // Close collects the errors
		delete(c.claims, q.queue)
		c.offered.Broadcast()
	}
	c.mu.Unlock()
	if !closing {
		c.report(q.err, "hand over")
	}
	close(q.done)
	c.balancer.due.raise() // the queue may be ours again
}

// acquire reports whether the queue was opened before it was given up.
func (q *claim) acquire() bool {
	for failures := 0; ; failures++ {
		err := q.tryOpen()
		pause, locked := failurePause, errors.Is(err, errLockLost)
		if locked { // its last owner is still draining
			pause, err = backoff(failures+3), nil
		}
		if failures == 0 {
			q.started <- err
		}
		if err == nil && !locked {
			return true
		}
		q.consumer.report(err, "open %v", q)
		if !sleep(q.wanted, pause) {
			return false
		}
	}
}

func (q *claim) tryOpen() error {
	c, ctx := q.consumer, q.wanted
	if q.locks {
		if err := q.lock(ctx); err != nil {
			return err
		}
	}
	offset, err := c.firstOffset(ctx, q.queue, q.start)
	end := int64(math.MaxInt64)
	if err == nil && c.untilEnd {
		end, err = Latest().resolve(ctx, c.session, q.queue)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	q.placed, q.open, q.fetchAt, q.endAt = true, true, offset, end
	q.offer()
	return nil
}

// firstOffset returns the group's offset in a queue. If it has none, start becomes that.
func (c *Consumer) firstOffset(ctx context.Context, queue Queue, start Position) (int64, error) {
	if !c.shared {
		return start.resolve(ctx, c.session, queue)
	}
	header := remoting.GroupOffsetHeader{Group: c.group, Topic: queue.Topic, Queue: queue.QueueID, StoredOnly: true}
	reply, err := c.session.call(ctx, queue.BrokerName, remoting.NewCommand(remoting.QueryConsumerOffset, header.Fields()...))
	switch {
	case err == nil:
		return remoting.DecodeOffsetReply(reply)
	case !hasCode(err, remoting.QueryNotFound):
		return 0, err
	case reply.Fields.Get(remoting.StartOffsetField) != "": // keelmq knows that the queue is younger than the group
		return offsetIn(reply, remoting.StartOffsetField)
	}
	offset, err := start.resolve(ctx, c.session, queue)
	if err != nil {
		return 0, err
	}
	// Otherwise the queue's next owner would take a later "latest", and skip what lies between.
	return offset, c.storeOffset(ctx, queue, offset, "")
}

// keep commits and renews the lock for as long as the queue is wanted.
func (q *claim) keep() error {
	c := q.consumer
	commits, renewals := time.NewTicker(c.commitInterval), time.NewTicker(leaseRenewal/10)
	defer commits.Stop()
	defer renewals.Stop()
	for {
		select {
		case <-q.wanted.Done():
			return nil
		case <-commits.C:
			c.report(q.commit(q.wanted, false), "commit %v", q)
		case <-renewals.C:
			if err := q.renew(q.wanted); err != nil {
				return err
			}
		}
	}
}

// renew fails only if the lock is lost.
func (q *claim) renew(ctx context.Context) error {
	// Only the claim's goroutine writes leaseEnd.
	switch left := time.Until(q.leaseEnd); {
	case !q.locks || left > leaseTime-leaseRenewal:
		return nil
	case left <= 0:
		return errLockLost
	}
	ctx, cancel := context.WithDeadline(ctx, q.leaseEnd)
	defer cancel()
	if err := q.lock(ctx); errors.Is(err, errLockLost) {
		return err
	}
	return nil
}

func (q *claim) lockRequest(code remoting.Code) *remoting.Command {
	return remoting.NewCommand(code).WithBody(remoting.Marshal(struct {
		Group    string  `json:"consumerGroup"`
		ClientID string  `json:"clientId"`
		Queues   []Queue `json:"mqSet"`
	}{q.consumer.group, q.consumer.session.id, []Queue{q.queue}}))
}

func (q *claim) lock(ctx context.Context) error {
	c, asked := q.consumer, time.Now()
	granted, err := decode[struct {
		Queues []Queue `json:"lockOKMQSet"`
	}](c.session.call(ctx, q.queue.BrokerName, q.lockRequest(remoting.LockQueues)))
	if err != nil {
		return err
	}
	if !slices.Contains(granted.Queues, q.queue) {
		return errLockLost
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	q.leaseEnd = asked.Add(leaseTime)
	q.offer()
	return nil
}

// commit stores the progress if it has changed. It does so now and then anyway,
// since the last owner's final commit may have overwritten ours.
func (q *claim) commit(ctx context.Context, always bool) error {
	c := q.consumer
	q.committing.Lock()
	defer q.committing.Unlock()
	c.mu.Lock()
	offset, ours := q.progress(), c.shared && q.placed && q.held.Err() == nil && (!q.locks || time.Now().Before(q.leaseEnd))
	life := q.life
	c.mu.Unlock()
	if !ours || !always && offset == q.committed && time.Since(q.committedAt) < c.client.refresh {
		return nil
	}
	err := c.storeOffset(ctx, q.queue, offset, life)
	if err == nil {
		q.committed, q.committedAt = offset, time.Now()
	}
	return err
}

func (c *Consumer) storeOffset(ctx context.Context, queue Queue, offset int64, life string) error {
	header := remoting.CommitHeader{Group: c.group, Topic: queue.Topic, Queue: queue.QueueID, Offset: offset, Life: lifeOrAny(life)}
	_, err := c.session.call(ctx, queue.BrokerName, remoting.NewCommand(remoting.UpdateConsumerOffset, header.Fields()...))
	return err
}

// release hands the queue back.
func (q *claim) release() error {
	c := q.consumer
	drained := q.drain()
	ctx, cancel := context.WithTimeout(c.session.tasks.ctx, c.client.timeout)
	defer cancel()
	err := q.commit(ctx, true)
	q.abandon()
	if !drained {
		// The lock is left to expire: a handler may still be at work.
		err = errors.Join(err, c.drainError())
	} else if q.locks {
		_, unlockErr := c.session.call(ctx, q.queue.BrokerName, q.lockRequest(remoting.UnlockQueues))
		err = errors.Join(err, unlockErr)
	}
	if err != nil {
		return fmt.Errorf("%v: %w", q, err)
	}
	return nil
}

// drain stops handing out messages, and reports whether those in progress ended in time.
func (q *claim) drain() bool {
	c := q.consumer
	deadline := time.Now().Add(c.drainTimeout)
	c.mu.Lock()
	defer c.mu.Unlock()
	q.open = false
	for q.out > 0 && (!c.closing || c.active > 0) {
		left := time.Until(deadline)
		if left <= 0 {
			return false
		}
		c.awaitIdle(min(left, leaseRenewal/10))
		c.mu.Unlock()
		if q.renew(q.held) != nil {
			q.abandon()
		}
		c.mu.Lock()
	}
	return true
}
