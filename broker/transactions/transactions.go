// Package transactions decides the half messages that package producing has stored: by their
// producer's word, by asking a producer of their group, or by an operator's.
//
// Invariants:
//   - The first decision to commit stands. A later one succeeds, and changes nothing.
//   - A check is counted in the log before it is asked, and only if there is somebody to ask.
//   - A check carries the message, so it goes only to a producer that may send to its topic.
//   - A transaction that nobody decides is set aside in message.UndecidedTopic, never dropped.
package transactions

import (
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

// Options is what Transactions needs of the broker's settings, and its neighbours.
type Options struct {
	// A transaction is first checked after Timeout, then at each CheckInterval, and is
	// set aside after CheckMax checks.
	Timeout, CheckInterval time.Duration
	CheckMax               int
	// Now is the group's wall time.
	Now    func() time.Time
	Logger hclog.Logger

	Groups  *groups.Groups
	Pending *pending.Pending
	Timers  *timers.Timers
}

// Transactions decides transactions during one leadership.
type Transactions struct {
	lead    *raftlog.Leadership
	replica *fsm.Replica
	opts    Options
}

// New returns the Transactions of a leadership. The caller must call Run.
func New(lead *raftlog.Leadership, replica *fsm.Replica, opts Options) *Transactions {
	return &Transactions{lead: lead, replica: replica, opts: opts}
}

// Decision is a producer's word on its transaction. Any value but these two means "not yet".
type Decision int32

// The decisions have the values of their marks in a record's SysFlag.
const (
	Commit   Decision = message.SysCommit
	RollBack Decision = message.SysRollback
)

// End acts on a producer group's decision about the half message at a position. Unless it
// returns an error, it calls done once, when the outcome is known. done must not block.
func (t *Transactions) End(who access.Principal, group string, position int64, decision Decision, done func(error)) error {
	h, records := fsm.Handle{Position: position}, t.replica.Records()
	half := t.replica.HalfAt(position)
	record, err := t.opts.Pending.Read(records, h)
	if decision != Commit && (pending.IsDamage(err) || errors.Is(err, fsm.ErrLost)) {
		record, err = records.Remains(h), nil // only a commit needs the body
	}
	if err == nil {
		err = who.MayDecide(record.Topic)
	}
	var commands fsm.Commands
	var due int64
	switch {
	case errors.Is(err, store.ErrNotFound), half.Position != position:
		// It has been decided. The empty proposal below keeps a deposed leader from swallowing the decision.
	case err != nil:
		return err
	case half.Group != group:
		return message.Errorf(message.Forbidden, "the transaction belongs to another producer group")
	case decision == RollBack:
		commands = commands.Cancel(h)
	case decision == Commit:
		commands, due = t.commit(commands, &record, h)
	case half.Unanswered:
		commands = commands.Change(fsm.Checked{Positions: []int64{position}, Answered: true})
	}
	t.lead.Go(commands, func(_ []fsm.Result, err error) {
		if due > 0 {
			t.opts.Timers.Wake()
		}
		done(raftlog.Repeatable(err))
	})
	return nil
}

// CommitMatching commits one page of transactions on an operator's word.
func (t *Transactions) CommitMatching(who access.Principal, query pending.Query) (pending.Page, error) {
	defer t.opts.Timers.Wake()
	return t.opts.Pending.CommitHalves(who, query, func(commands fsm.Commands, record *message.Record, h fsm.Handle) fsm.Commands {
		commands, _ = t.commit(commands, record, h)
		return commands
	})
}

// commit adds the command that commits a transaction. If its message is delayed, it returns until when.
func (t *Transactions) commit(commands fsm.Commands, record *message.Record, h fsm.Handle) (_ fsm.Commands, due int64) {
	plan, _ := t.opts.Timers.PlanOf(record.Properties) // they were checked when it was sent
	// PropertyTransaction stays: only with it do clients show the transaction's ID.
	record.Properties = record.Properties.Without(message.PropertyDelayLevel)
	record.SysFlag, record.PreparedPosition = record.SysFlag&^message.SysTransactionMask|message.SysCommit, h.Position
	return t.opts.Pending.Release(commands, record, h, plan.Due), plan.Due
}
