package remotingfront

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// checkedPerScan bounds the check-backs of one scan, for the producers' sake.
	checkedPerScan = 4096
	// answerTime is how long a producer has to answer before another is asked too.
	answerTime = 2 * time.Second
	// maxRounds bounds the checks whose answer is waited for. Any other has only its first producer.
	maxRounds = 32 << 10
)

// checker asks producers about the transactions that they have not decided. One
// check goes to one producer after another until one answers, so that a dead or
// frozen one, or a change of leader, does not cost it a whole interval.
type checker struct {
	*leader
	producers map[string][]*session
	// allowed is, for one scan, those of them that may be asked about a topic.
	allowed map[groupTopic][]*session
	// rounds is, by position, who has had a half's latest check, while none has answered.
	rounds map[int64]round
	// turns is, by owner, what this scan has for each topic.
	turns map[uint32]*turn
	// busy is how many topics had work in the last scan.
	busy     int
	warnings rate.Sometimes
}

type groupTopic struct{ group, topic string }

type round struct {
	asked []int64 // the sessions' born
	last  time.Time
}

// turn is a topic's part of a scan.
type turn struct{ checks, bytes, rounds int }

// question is a half message to act on.
type question struct {
	fsm.Half
	topic string
}

func (l *leader) checkTransactions() {
	c := &checker{leader: l, warnings: rate.Sometimes{First: 100, Interval: time.Second}}
	interval := min(answerTime/4, l.opts.TransactionTimeout/2, l.opts.TransactionCheckInterval/2)
	housekeeping.Every(l.lead.Context(), interval, c.scan)
}

func (c *checker) scan() {
	ask, undecided, counted := c.choose()
	records, entry := c.replica.Records(), c.subjects.Pending.Writer()
	for _, h := range undecided {
		record, err := c.subjects.Pending.Read(records, h.Handle)
		if err == nil && entry.Add(c.setAside(entry.Commands, &record, h)) != nil {
			return
		}
	}
	if len(ask) > 0 {
		// The count is committed first: it proves the leadership, and precedes any answer.
		entry.Commands = entry.Commands.Change(counted)
	}
	if entry.Flush() != nil {
		return
	}
	clear(c.allowed) // a producer may have lost its right meanwhile
	for _, q := range ask {
		s := c.nextToAsk(q)
		if s == nil {
			continue
		}
		record, err := c.subjects.Pending.Read(records, q.Handle)
		if err != nil {
			continue
		}
		if r, kept := c.rounds[q.Position]; kept {
			c.rounds[q.Position] = round{asked: append(r.asked, s.born), last: time.Now()}
		}
		_ = s.askAbout(&record, q.Half) // a failure is a missing answer
	}
}

// choose returns a scan's work. The topics that have any share a scan equally, so that
// one's flood does not hold up the checks of others.
func (c *checker) choose() (ask []question, undecided []fsm.Half, counted fsm.Checked) {
	pending, now, earlier := c.replica.Pending(), c.now(), c.rounds
	c.producers, c.allowed = c.producersByGroup(), map[groupTopic][]*session{}
	c.rounds, c.turns = map[int64]round{}, map[uint32]*turn{}
	for position, r := range earlier {
		if h, isPending := pending.Half(position); isPending && h.Unanswered {
			c.keepRound(h, r)
		}
	}
	parts, busy := max(c.busy, 1), 0
	pending.Halves(-1, func(h fsm.Half, owner *fsm.Owner) bool {
		// A time ahead of now means that the clocks were set back.
		due := now-h.Since >= c.waitBeforeCheck(h) || h.Since > now+answerTime.Milliseconds()
		if !due && !h.Unanswered {
			return true
		}
		q, t := question{h, owner.Topic}, c.turnOf(h.Owner)
		// Each topic has one check in any case. The sum matters only when many have just become busy.
		full := t.checks >= checkedPerScan/parts || t.bytes > (4<<20)/parts || len(ask)+len(undecided) >= 2*checkedPerScan
		switch {
		case t.checks > 0 && full, pending.Lost(h.Handle), c.subjects.Pending.Rests(h.Handle):
			return true
		case due && h.Checks >= int64(c.opts.TransactionCheckMax):
			undecided = append(undecided, h)
		case due && len(c.producersOf(q)) > 0: // with nobody to ask, no check is counted
			c.keepRound(h, round{})
			q.Checks++
			ask, counted.Positions = append(ask, q), append(counted.Positions, h.Position)
		case h.Unanswered && c.mayAskAgain(q):
			ask = append(ask, q)
		default:
			return true
		}
		if t.checks == 0 {
			busy++
		}
		t.checks, t.bytes = t.checks+1, t.bytes+int(h.Location.Size)
		return true
	})
	c.busy = busy
	return ask, undecided, counted
}

func (c *checker) turnOf(owner uint32) *turn {
	if c.turns[owner] == nil {
		c.turns[owner] = &turn{}
	}
	return c.turns[owner]
}

// keepRound reports whether there was room for it.
func (c *checker) keepRound(h fsm.Half, r round) bool {
	if _, kept := c.rounds[h.Position]; !kept {
		t := c.turnOf(h.Owner)
		if !memory.MayGrow(int64(t.rounds), int64(len(c.rounds)), maxRounds) {
			return false
		}
		t.rounds++
	}
	c.rounds[h.Position] = r
	return true
}

// mayAskAgain reports whether a check that has no answer should go to another producer now.
func (c *checker) mayAskAgain(q question) bool {
	r := c.rounds[q.Position]
	return time.Since(r.last) >= answerTime && c.nextToAsk(q) != nil && c.keepRound(q.Half, r)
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
func (c *checker) nextToAsk(q question) *session {
	sessions := c.producersOf(q)
	for i := range sessions {
		if s := sessions[(i+int(q.Checks))%len(sessions)]; !slices.Contains(c.rounds[q.Position].asked, s.born) {
			return s
		}
	}
	return nil
}

// producersOf returns the members of a half's producer group that may send to its
// topic. Anybody can join a group, and a check carries the message.
func (c *checker) producersOf(q question) []*session {
	key := groupTopic{q.Group, q.topic}
	sessions, known := c.allowed[key]
	if known || len(c.producers[q.Group]) == 0 {
		return sessions
	}
	barred := func(s *session) bool {
		who, err := c.gate.Caller(s.who.Load().Token)
		return err != nil || !who.IsAdmin() && (q.topic == "" || c.mayUse(who, acl.Pub, q.topic) != nil)
	}
	if sessions = c.producers[q.Group]; slices.ContainsFunc(sessions, barred) {
		sessions = slices.DeleteFunc(slices.Clone(sessions), barred)
	}
	c.allowed[key] = sessions
	return sessions
}

func (l *leader) producersByGroup() map[string][]*session {
	sessions := map[string][]*session{}
	for group, conns := range l.subjects.Groups.ProducerConns() {
		for _, conn := range conns {
			sessions[group] = append(sessions[group], conn.Client.(*session))
		}
	}
	return sessions
}

func (s *session) askAbout(record *message.Record, h fsm.Half) error {
	record.StoreHost = s.caller.Host()
	record.Properties = record.Properties.With(message.PropertyCheckTimes, strconv.FormatInt(h.Checks, 10))
	offsetID := string(message.AppendMessageID(nil, record.StoreHost, h.Position))
	id := cmp.Or(record.Properties.Get(message.PropertyUniqueKey), offsetID)
	return s.caller.Notify(remoting.NewCommand(remoting.CheckTransaction,
		remoting.Number("tranStateTableOffset", 0), remoting.Number("commitLogOffset", h.Position),
		remoting.Text("msgId", id), remoting.Text("transactionId", id), remoting.Text("offsetMsgId", offsetID),
		remoting.Text("topic", record.Topic), remoting.Text("bname", s.opts.BrokerName),
	).WithBody(record.Append(nil)))
}

// setAside moves a transaction that nobody decides to where an operator can find it.
func (c *checker) setAside(commands fsm.Commands, record *message.Record, h fsm.Half) fsm.Commands {
	c.warnings.Do(func() {
		c.logger.Warn("no producer decided a transaction: it is set aside", "topic", record.Topic, "group", h.Group, "now in", undecidedTopic)
	})
	record.Properties = record.Properties.Without(scheduling...).
		With(message.PropertyRealTopic, record.Topic).With(message.PropertyRealQueue, strconv.Itoa(int(record.QueueID)))
	record.Topic, record.QueueID, record.SysFlag = undecidedTopic, 0, record.SysFlag&^message.SysTransactionMask
	return commands.Release(record, h.Handle, 0)
}
