package raftlog

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// A pipeline has at most so many requests unanswered, and takes no more once they hold so many bytes.
const (
	maxUnanswered      = maxDepth
	maxUnansweredBytes = maxBytesInRaft
)

var errTurnedDown = errors.New("the follower turned a request down")

// pipeline is the raft.AppendPipeline: appends to one follower that do not wait for
// each other's answers. It has a connection to itself, on which they come in order.
//
// It ends on any error, and with the first answer that is no success, after which the library
// reads no more of them. Every wait of the sender ends with it. The library then goes back to
// single requests from the last entry that was acknowledged, and opens another pipeline.
type pipeline struct {
	transport *transport
	to        raft.Server
	link      *link
	// ctx ends with the pipeline, and its cause says why.
	ctx context.Context
	end context.CancelCauseFunc

	// sent goes from the sender to receive, and answered from there to the library.
	sent     chan *exchange
	answered chan raft.AppendFuture
	// requests and bytes count what is unanswered. freed wakes the sender when they fall.
	requests, bytes atomic.Int64
	freed           chan struct{}
	// newest is the last entry sent.
	newest atomic.Uint64
	// failed is set once a request has failed. From then until Close, it holds the transport's addresses lock.
	failed atomic.Bool
	// told is the last request, if it had no entries and all before it were answered. Only the sender uses it.
	told *exchange
}

// AppendEntriesPipeline takes over an idle connection, such as the one that has just carried an
// append, since a handshake would hold up replication. The library asks again after each append.
func (t *transport) AppendEntriesPipeline(id raft.ServerID, addr raft.ServerAddress) (raft.AppendPipeline, error) {
	c := t.dialer.idle.take(id)
	if c == nil {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	// The deadline of its last request would end the pipeline, however healthy.
	_ = c.SetDeadline(time.Time{}) // a dead socket fails the first request too
	p := &pipeline{
		transport: t, to: raft.Server{ID: id, Address: addr}, link: c,
		sent: make(chan *exchange, maxUnanswered), answered: make(chan raft.AppendFuture), freed: make(chan struct{}, 1),
	}
	p.ctx, p.end = context.WithCancelCause(t.life.ctx)
	go p.receive()
	return p, nil
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.answered }

// Close leaves the connection open until all is answered, so that a member
// that is being removed still gets the last entries.
func (p *pipeline) Close() error {
	p.end(nil)
	close(p.sent)
	if p.failed.Swap(false) {
		p.transport.addresses.RUnlock()
	}
	return nil
}

func (p *pipeline) AppendEntries(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	future, err := p.send(req, resp)
	if err != nil && !p.failed.Swap(true) {
		p.transport.addresses.RLock()
	}
	return future, err
}

func (p *pipeline) send(req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	t := p.transport
	x := t.prepare(req, resp)
	if p.repeats(req) {
		return x, context.Cause(p.ctx)
	}
	if err := p.awaitTurn(x); err != nil {
		return nil, err
	}
	if !t.leads(req.Term) { // after the request was built: see persist
		return nil, errDeposed
	}
	if !t.self.speaksAs(p.link.as) {
		return nil, errRolledBack
	}
	payload := t.encode(x)
	for _, e := range req.Entries {
		e.Data = nil // the library needs only the indexes from here on
	}
	p.told = nil
	if p.requests.Add(1) == 1 && len(req.Entries) == 0 {
		p.told = x
	}
	p.bytes.Add(x.size)
	p.newest.Store(lastIndex(req))
	p.sent <- x
	// This needs no deadline: receive has one, and closes the connection.
	if err := p.link.Send(msgAppend, payload...); err != nil {
		p.link.Close()
		return nil, err
	}
	return x, nil
}

// repeats reports whether a request would tell the follower only what it was just told. The
// library makes one after each CommitTimeout, which would be most of an idle node's work.
func (p *pipeline) repeats(req *raft.AppendEntriesRequest) bool {
	return p.told != nil && time.Since(p.told.asked) < pulseInterval &&
		lastIndex(req) == lastIndex(p.told.req) && req.LeaderCommitIndex == p.told.commit
}

// awaitTurn returns once a request is within the pipeline's limits, and the follower's
// disk has room for it besides all that its last report may not include.
func (p *pipeline) awaitTurn(x *exchange) error {
	t := p.transport
	for p.ctx.Err() == nil {
		requests, bytes := p.requests.Load(), p.bytes.Load()
		if requests == 0 {
			return t.awaitRoomFor(p.to.ID, x)
		}
		if requests < maxUnanswered && bytes < maxUnansweredBytes && fits(bytes+x.size, t.followers.get(p.to.ID, x.req.Term).disk) {
			return nil
		}
		select {
		case <-p.freed:
		case <-p.ctx.Done():
		}
	}
	return context.Cause(p.ctx)
}

// receive reads the answers. It tells the library of no error, since that would count
// as contact with the follower: the sender reports it with the next request.
func (p *pipeline) receive() {
	defer p.link.Close()
	t := p.transport
	for x := range p.sent {
		// Giving up costs all that is unanswered, so it gets at least the patience of any standing connection.
		patience := max(t.dialer.timeout(p.to, int(x.size)), t.dialer.timing.pulseTimeout())
		_ = p.link.SetReadDeadline(time.Now().Add(patience)) // a dead socket fails the read too
		answer, err := p.link.ReceiveAnswer(msgAppend, maxMessageSize)
		if err == nil {
			x.followedBy = p.newest.Load()
			err = t.takeAnswer(p.to.ID, x, answer)
		}
		if err != nil {
			p.end(err)
			t.dialer.idle.drop(p.to.ID)
			if errors.Is(err, os.ErrDeadlineExceeded) { // after any other error, a new connection may work
				t.noteUnreachable(p.to.ID, x.req.Term, err)
			}
			return
		}
		select {
		case p.answered <- x:
		case <-p.ctx.Done():
		}
		if !x.resp.Success || x.resp.Term > x.req.Term {
			p.end(errTurnedDown)
			return
		}
		p.bytes.Add(-x.size)
		p.requests.Add(-1)
		signal(p.freed)
	}
}
