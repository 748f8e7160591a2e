package broker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const (
	maxProducerGroup = 255
	// checkedPerScan bounds the check-backs of one scan, for the producers' sake.
	checkedPerScan = 4096
)

// prepareHalf also makes the sender reachable for check-backs, which must not
// wait for its first heartbeat.
func (s *session) prepareHalf(senderGroup string, record *remoting.Record) error {
	group := record.Properties.Get(remoting.PropertyProducerGroup)
	if group == "" || len(group) > maxProducerGroup {
		return illegal("a transactional message needs its producer group, of at most %d bytes, in property PGROUP", maxProducerGroup)
	}
	if group == senderGroup {
		s.touchProducer(group, remoting.Connection{Addr: s.caller.Addr().String()})
	}
	record.SysFlag |= remoting.SysPrepared
	return nil
}

// endTransaction is idempotent: a half message that is no longer pending has
// been decided, and the first decision stands.
func (s *session) endTransaction(request *remoting.Command, responder remoting.Responder) error {
	header := request.Reader()
	group, decision := header.Text("producerGroup"), header.Int32("commitOrRollback")
	h := fsm.Handle{Position: header.Int64("commitLogOffset")}
	if header.Err != nil {
		return header.Err
	}
	records := s.replica.Records()
	defer records.Close()
	record, err := records.Pending(h)
	var commands fsm.Commands
	switch {
	case errors.Is(err, store.ErrNotFound):
		// The empty proposal below keeps a deposed leader from swallowing the decision.
	case err != nil:
		return err
	case record.Properties.Get(remoting.PropertyProducerGroup) != group:
		return remoting.Errorf(remoting.NoPermission, "the transaction belongs to another producer group")
	case decision == remoting.SysRollback:
		commands = commands.Cancel(h)
	case decision == remoting.SysCommit:
		plan, _ := s.planOf(record.Properties) // they were checked when it was sent
		record.Properties = record.Properties.Without(remoting.PropertyTransaction, remoting.PropertyDelayLevel)
		record.SysFlag, record.PreparedPosition = record.SysFlag&^remoting.SysTransactionMask|remoting.SysCommit, h.Position
		commands = s.release(commands, &record, h, plan.due)
	}
	s.lead.Go(commands, func(_ []fsm.Result, err error) { raftlog.Respond(responder, nil, raftlog.Repeatable(err)) })
	return nil
}

func (l *leader) checkTransactions() {
	// immune holds the halves whose own property delays their first check, and until when.
	immune := map[int64]int64{}
	interval := min(time.Second, l.opts.TransactionTimeout/2, l.opts.TransactionCheckInterval/2)
	housekeeping.Every(l.lead.Context(), interval, func() {
		now, producers := l.now(), l.producersByGroup()
		maps.DeleteFunc(immune, func(_, until int64) bool { return until <= now })
		var due []fsm.Half
		l.replica.View(func(s *fsm.State) {
			s.Pending.Halves.Ascend(func(h fsm.Half) bool {
				wait := l.opts.TransactionCheckInterval
				if h.Checks == 0 {
					wait = l.opts.TransactionTimeout
				}
				// Without a producer to ask, no check is counted.
				actionable := len(producers[h.Group]) > 0 || h.Checks >= int64(l.opts.TransactionCheckMax)
				if actionable && now-h.Since >= wait.Milliseconds() && immune[h.Position] == 0 {
					due = append(due, h)
				}
				return len(due) < checkedPerScan
			})
		})
		if len(due) > 0 && l.lead.Barrier() == nil {
			l.check(due, producers, immune)
		}
	})
}

func (l *leader) producersByGroup() map[string][]*session {
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	sessions := map[string][]*session{}
	for group, clients := range l.live.producers {
		for _, id := range slices.Sorted(maps.Keys(clients)) {
			if s, connected := l.live.clients.Conn(memberKey{producer, group, id}); connected {
				sessions[group] = append(sessions[group], s)
			}
		}
	}
	return sessions
}

func (l *leader) check(due []fsm.Half, producers map[string][]*session, immune map[int64]int64) {
	records := l.replica.Records()
	defer records.Close()
	var commands fsm.Commands
	var checked fsm.Checked
	size := 0
	for _, h := range due {
		record, err := records.Pending(h.Handle)
		if err != nil {
			if !errors.Is(err, store.ErrNotFound) {
				l.logger.Error("cannot read a transactional message", "error", err)
			}
			continue
		}
		seconds, _ := strconv.ParseInt(record.Properties.Get(remoting.PropertyCheckImmunity), 10, 32)
		switch until := h.Since + 1000*seconds; {
		case h.Checks == 0 && until > l.now():
			immune[h.Position] = until
			continue
		case h.Checks >= int64(l.opts.TransactionCheckMax):
			commands = l.setAside(commands, &record, h)
		default:
			// Each check goes to another producer: one may not know the answer.
			if sessions := producers[h.Group]; sessions[int(h.Checks)%len(sessions)].askAbout(&record, h) == nil {
				checked.Positions = append(checked.Positions, h.Position)
			}
		}
		if size += record.Size(); size > maxPullBytes {
			break
		}
	}
	_, _ = l.lead.Do(commands.Change(checked)) // it fails only with the leadership
}

func (s *session) askAbout(record *remoting.Record, h fsm.Half) error {
	record.StoreHost = s.caller.Host()
	record.Properties = record.Properties.With(remoting.PropertyCheckTimes, strconv.FormatInt(h.Checks+1, 10))
	offsetID := string(remoting.AppendMessageID(nil, record.StoreHost, h.Position))
	id := cmp.Or(record.Properties.Get(remoting.PropertyUniqueKey), offsetID)
	return s.caller.Notify(remoting.NewCommand(remoting.CheckTransaction,
		remoting.Number("tranStateTableOffset", 0), remoting.Number("commitLogOffset", h.Position),
		remoting.Text("msgId", id), remoting.Text("transactionId", id), remoting.Text("offsetMsgId", offsetID),
		remoting.Text("topic", record.Topic), remoting.Text("bname", s.opts.BrokerName),
	).WithBody(record.Append(nil)))
}

// setAside moves a transaction that nobody decides to where an operator can find it.
func (l *leader) setAside(c fsm.Commands, record *remoting.Record, h fsm.Half) fsm.Commands {
	l.logger.Warn("no producer decided a transaction: it is set aside", "topic", record.Topic, "group", h.Group, "now in", undecidedTopic)
	record.Properties = record.Properties.Without(scheduling...).
		With(remoting.PropertyRealTopic, record.Topic).With(remoting.PropertyRealQueue, strconv.Itoa(int(record.QueueID)))
	record.Topic, record.QueueID, record.SysFlag = undecidedTopic, 0, record.SysFlag&^remoting.SysTransactionMask
	return c.Release(record, h.Handle, 0)
}
