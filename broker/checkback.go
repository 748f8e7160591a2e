package broker

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const (
	// checkedPerScan bounds the check-backs of one scan, for the producers' sake.
	checkedPerScan = 4096
	// answerTime is how long a producer has to answer before another is asked too.
	answerTime = 2 * time.Second
)

// checker asks producers about the transactions that they have not decided. One
// check goes to one producer after another until one answers, so that a dead or
// frozen one, or a change of leader, does not cost it a whole interval.
type checker struct {
	*leader
	producers map[string][]*session
	// rounds is, by position, who has had a half's latest check, while none has answered.
	rounds map[int64]round
	// topics is, by position, those of the halves that this scan and the last had to read.
	topics, lastTopics map[int64]string
}

type round struct {
	asked []*session
	last  time.Time
}

func (l *leader) checkTransactions() {
	c := &checker{leader: l}
	interval := min(answerTime/4, l.opts.TransactionTimeout/2, l.opts.TransactionCheckInterval/2)
	housekeeping.Every(l.lead.Context(), interval, c.scan)
}

func (c *checker) scan() {
	var counted fsm.Checked
	var ask, undecided []fsm.Half
	now, size, earlier := c.now(), 0, c.rounds
	c.producers, c.rounds = c.producersByGroup(), map[int64]round{}
	c.topics, c.lastTopics = map[int64]string{}, c.topics
	c.replica.Pending().Halves.Ascend(func(h fsm.Half) bool {
		r, asked := earlier[h.Position]
		if asked && h.Unanswered {
			c.rounds[h.Position] = r
		}
		due := now-h.Since >= c.waitBeforeCheck(h)
		switch {
		case len(ask)+len(undecided) >= checkedPerScan || size > maxPullBytes:
			return true
		case due && h.Checks >= int64(c.opts.TransactionCheckMax):
			undecided = append(undecided, h)
		case due && len(c.producersOf(h)) > 0: // with nobody to ask, no check is counted
			delete(c.rounds, h.Position)
			h.Checks++
			ask, counted.Positions = append(ask, h), append(counted.Positions, h.Position)
		case h.Unanswered && time.Since(r.last) >= answerTime && c.nextToAsk(h) != nil:
			ask = append(ask, h)
		default:
			return true
		}
		size += int(h.Place.Size)
		return true
	})
	if size == 0 {
		return
	}
	var commands fsm.Commands
	c.eachRecord(undecided, func(record *remoting.Record, h fsm.Half) { commands = c.setAside(commands, record, h) })
	// The count is committed first: it proves the leadership, and precedes any answer.
	if _, err := c.lead.Do(commands.Change(counted)); err != nil {
		return
	}
	c.eachRecord(ask, func(record *remoting.Record, h fsm.Half) {
		s := c.nextToAsk(h)
		if s == nil { // it has just lost its right
			return
		}
		c.rounds[h.Position] = round{asked: append(c.rounds[h.Position].asked, s), last: time.Now()}
		_ = s.askAbout(record, h) // a failure is a missing answer
	})
}

// waitBeforeCheck is in ms.
func (c *checker) waitBeforeCheck(h fsm.Half) int64 {
	switch {
	case h.Checks > 0:
		return c.opts.TransactionCheckInterval.Milliseconds()
	case h.Immunity > 0:
		return h.Immunity
	}
	return c.opts.TransactionTimeout.Milliseconds()
}

// nextToAsk returns a producer that has not had the latest check, if there is one.
// Each check starts with another, since one may not know the answer.
func (c *checker) nextToAsk(h fsm.Half) *session {
	sessions := c.producersOf(h)
	for i := range sessions {
		if s := sessions[(i+int(h.Checks))%len(sessions)]; !slices.Contains(c.rounds[h.Position].asked, s) {
			return s
		}
	}
	return nil
}

// producersOf returns the members of a half's producer group that may send to its
// topic. Anybody can join a group, and a check carries the message.
func (c *checker) producersOf(h fsm.Half) []*session {
	sessions := c.producers[h.Group]
	barred := func(s *session) bool {
		who, err := c.gate.Caller(s.who.Load().Stamp)
		return err != nil || !who.IsAdmin() && (c.topicOf(h) == "" || c.mayUse(who, acl.Pub, c.topicOf(h)) != nil)
	}
	if !slices.ContainsFunc(sessions, barred) {
		return sessions
	}
	return slices.DeleteFunc(slices.Clone(sessions), barred)
}

func (c *checker) topicOf(h fsm.Half) string {
	topic := cmp.Or(c.topics[h.Position], c.lastTopics[h.Position])
	if topic == "" {
		c.eachRecord([]fsm.Half{h}, func(record *remoting.Record, _ fsm.Half) { topic = strings.Clone(record.Topic) })
	}
	c.topics[h.Position] = topic
	return topic
}

// eachRecord visits those of the halves that are still pending.
func (c *checker) eachRecord(halves []fsm.Half, visit func(*remoting.Record, fsm.Half)) {
	records := c.replica.Records()
	for _, h := range halves {
		if record, err := records.Pending(h.Handle); err == nil {
			visit(&record, h)
		} else if !errors.Is(err, store.ErrNotFound) {
			c.logger.Error("cannot read a transactional message", "error", err)
		}
	}
}

func (l *leader) producersByGroup() map[string][]*session {
	l.live.mu.Lock()
	defer l.live.mu.Unlock()
	sessions := map[string][]*session{}
	for group, clients := range l.live.producers {
		for _, id := range slices.Sorted(maps.Keys(clients)) {
			if s, connected := l.live.clients.Conn(memberKey{producer, group, id}); connected && !slices.Contains(sessions[group], s) {
				sessions[group] = append(sessions[group], s)
			}
		}
	}
	return sessions
}

func (s *session) askAbout(record *remoting.Record, h fsm.Half) error {
	record.StoreHost = s.caller.Host()
	record.Properties = record.Properties.With(remoting.PropertyCheckTimes, strconv.FormatInt(h.Checks, 10))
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
