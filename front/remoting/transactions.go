package remotingfront

import (
	"errors"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

// prepareHalf also makes the sender reachable for check-backs, which must not
// wait for its first heartbeat.
func (s *session) prepareHalf(senderGroup string, record *message.Record) error {
	group := record.Properties.Get(message.PropertyProducerGroup)
	if group == "" || len(group) > groups.MaxProducerGroup {
		return illegal("a transactional message needs its producer group, of at most %d bytes, in property PGROUP", groups.MaxProducerGroup)
	}
	if group == senderGroup {
		if err := s.subjects.Groups.TouchProducer(s.conn, s.latest(), group, fsm.Client{Addr: s.caller.Addr().String()}); err != nil {
			return err
		}
	}
	record.SysFlag |= message.SysPrepared
	return nil
}

// endTransaction is idempotent: a half message that is no longer pending has
// been decided, and the first decision stands.
func (s *session) endTransaction(request *remoting.Command, responder relay.Responder) error {
	header := request.Reader()
	group, decision := header.Text("producerGroup"), header.Int32("commitOrRollback")
	h := fsm.Handle{Position: header.Int64("commitLogOffset")}
	if header.Err != nil {
		return header.Err
	}
	records := s.replica.Records()
	half := s.halfAt(h.Position)
	record, err := s.subjects.Pending.Read(records, h)
	if decision != message.SysCommit && (pending.IsDamage(err) || errors.Is(err, fsm.ErrLost)) {
		record, err = records.Remains(h), nil // only a commit needs the body
	}
	if err == nil {
		err = s.holds(request.Token, acl.Pub, record.Topic)
	}
	var commands fsm.Commands
	var due int64
	switch {
	case errors.Is(err, store.ErrNotFound), half.Position != h.Position:
		// The empty proposal below keeps a deposed leader from swallowing the decision.
	case err != nil:
		return err
	case half.Group != group:
		return message.Errorf(message.Forbidden, "the transaction belongs to another producer group")
	case decision == message.SysRollback:
		commands = commands.Cancel(h)
	case decision == message.SysCommit:
		commands, due = s.commitHalf(commands, &record, h)
	case half.Unanswered:
		commands = commands.Change(fsm.Checked{Positions: []int64{h.Position}, Answered: true})
	}
	s.lead.Go(commands, func(_ []fsm.Result, err error) {
		if due > 0 {
			s.subjects.Timers.Wake()
		}
		relay.Respond(responder, nil, raftlog.Repeatable(err))
	})
	return nil
}

// commitHalf adds the command that commits a transaction. If its message is delayed, it returns until when.
func (l *leader) commitHalf(c fsm.Commands, record *message.Record, h fsm.Handle) (_ fsm.Commands, due int64) {
	plan, _ := l.subjects.Timers.PlanOf(record.Properties) // they were checked when it was sent
	// PropertyTransaction stays: only with it do clients show the transaction's ID.
	record.Properties = record.Properties.Without(message.PropertyDelayLevel)
	record.SysFlag, record.PreparedPosition = record.SysFlag&^message.SysTransactionMask|message.SysCommit, h.Position
	return l.subjects.Pending.Release(c, record, h, plan.Due), plan.Due
}

func (b *Broker) halfAt(position int64) (half fsm.Half) {
	b.replica.View(func(s *fsm.State) { half, _ = s.Pending.Half(position) })
	return half
}
