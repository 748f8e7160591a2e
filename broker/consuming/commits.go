package consuming

import (
	"cmp"
	"sync/atomic"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// commitSize is the most that a commit's command takes besides its names.
const commitSize = 64

// commitsInFlight counts the commits that have been submitted and not applied. While a group has none
// in a queue, the state has its latest offset. Queues that share a counter cost only a log write.
type commitsInFlight [4096]atomic.Int32

func (f *commitsInFlight) of(at fsm.GroupQueue) *atomic.Int32 {
	return &f[(31*fsm.TagHash(at.Group)+fsm.TagHash(at.Topic)+uint32(at.Queue))%uint32(len(f))]
}

// Commit stores the next offset that a group will consume in a queue.
type Commit struct {
	fsm.GroupQueue
	Offset int64
	// Life is as in PullRequest.
	Life      string
	Namespace string
}

func (c *Commit) size() int { return commitSize + len(c.Group) + len(c.Topic) }

// Commit starts a commit. Unless it returns an error, done gets the outcome, and must not block.
func (r *Reader) Commit(who access.Principal, commit Commit, done func(error)) error {
	c := r.consuming
	if err := who.MayConsume(commit.Group, commit.Topic); err != nil {
		return err
	}
	if err := c.opts.Namespaces.Claim(who, commit.Namespace, commit.Group, commit.Topic); err != nil {
		return err
	}
	if err := cmp.Or(c.opts.Groups.Check(commit.Group), message.CheckTopic(commit.Topic)); err != nil {
		return err
	}
	if commit.Offset < 0 {
		return message.Errorf(message.Invalid, "offset %d is negative", commit.Offset)
	}
	committed := func(results []fsm.Result, err error) {
		if err == nil && len(results) > 0 && results[0].Outcome == fsm.NoQueue {
			err = topics.NoQueue(commit.Topic, commit.Queue)
		}
		if err == nil && len(results) > 0 && results[0].Outcome == fsm.Stale {
			err = message.Errorf(message.Invalid, "offset %d was not stored, as POP consumers have acknowledged more: to move a group, reset it", commit.Offset)
		}
		done(err)
	}
	changes, err := r.admitCommit(who, &commit)
	switch {
	case err != nil:
		return err
	case changes:
		c.submit(raftlog.InOrder, &commit, committed)
	default:
		c.lead.Go(nil, committed) // writes nothing, and proves that no other leader has stored another offset
	}
	return nil
}

// commitWithPull stores the offset that a pull carries. Nobody waits for it. It refuses the
// pull if the group has no room for an offset in the queue: the consumer would go on with none,
// and its successor would start at the end and skip what lies between.
func (r *Reader) commitWithPull(p *Pull) error {
	commit := Commit{GroupQueue: p.GroupQueue, Offset: p.CommitOffset, Life: p.Life}
	changes, err := r.admitCommit(p.who, &commit)
	if changes && err != nil {
		return err
	}
	if message.IsRefusal(err) {
		p.receiver.CommitRefused(err)
	}
	if changes {
		// In a lane, so that it does not part the messages around it.
		r.consuming.submit(topics.Lane(p.Topic, -1), &commit, func([]fsm.Result, error) {})
	}
	return nil
}

// admitCommit refuses an offset that must not be stored, and reports whether it would change anything.
// If it does both, the refusal is the quota's.
func (r *Reader) admitCommit(who access.Principal, commit *Commit) (changes bool, err error) {
	c := r.consuming
	overtaken := c.commits.of(commit.GroupQueue).Load() > 0
	now := c.replica.GroupOffset(commit.GroupQueue)
	if !overtaken && now.Stored && (now.Offset == commit.Offset || now.Reset != 0) {
		return false, nil
	}
	claimed := claim{GroupQueue: commit.GroupQueue, offset: commit.Offset, life: commit.Life, clientID: r.conn.ClientID(commit.Group)}
	if err := r.checkCommitsLife(&claimed); err != nil {
		return false, err
	}
	if !now.Stored {
		return true, c.opts.Groups.ReserveOffsets(who, commit.Group, commit.Topic, commit.Queue)
	}
	if commit.Offset <= now.Offset || commit.Offset > c.replica.Extent(commit.Topic, commit.Queue).Max {
		err = c.opts.Disk.Take(diskshares.OfRewind(who.Account().AccessKey, commit.Group), 2*commit.size()) // it makes room for one that is free
	}
	return err == nil, err
}

func (c *Consuming) submit(lane raftlog.Lane, commit *Commit, done raftlog.WaiterFunc) {
	inFlight := c.commits.of(commit.GroupQueue)
	inFlight.Add(1)
	c.lead.Submit(lane, commit.size(), func(commands fsm.Commands) fsm.Commands {
		return commands.CommitOffset(commit.Group, commit.Topic, commit.Queue, commit.Offset)
	}, raftlog.WaiterFunc(func(results []fsm.Result, err error) {
		inFlight.Add(-1)
		done(results, err)
	}))
}
