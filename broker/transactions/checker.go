package transactions

import (
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
)

const (
	// checkedPerScan and bytesPerScan bound the check-backs of one scan, for the producers' sake.
	checkedPerScan, bytesPerScan = 4096, 4 << 20
	// answerTime is how long a producer has to answer before another is asked too.
	answerTime = 2 * time.Second
	// maxRounds bounds the checks whose answer is waited for. Any other has only its first producer.
	maxRounds = 32 << 10
)

// Producer is a connection on which a producer can be asked about a transaction.
type Producer interface {
	// CheckTransaction sends the half message that was stored at a position. It does not
	// wait: the answer comes through End.
	CheckTransaction(half *message.Record, position int64) error
}

// checker asks producers about the transactions that they have not decided. One
// check goes to one producer after another until one answers, so that a dead or
// frozen one, or a change of leader, does not cost it a whole interval.
type checker struct {
	*Transactions
	producers map[string][]*groups.Conn
	// allowed is, for one scan, those of them that may be asked about a topic.
	allowed map[groupTopic][]*groups.Conn
	// rounds is, by position, who has had a half's latest check, while none has answered.
	rounds map[int64]round
	// shares is, by owner, what this scan has for each topic.
	shares map[uint32]*share
	// busy is how many topics had work in the last scan.
	busy     int
	warnings rate.Sometimes
	// steadySince is since when the wall time has not gone back, and lastNow what the last scan saw.
	steadySince time.Time
	lastNow     int64
}

type groupTopic struct{ group, topic string }

type round struct {
	asked []int64 // the connections' IDs
	last  time.Time
}

// share is a topic's part of a scan.
type share struct{ checks, bytes, rounds int }

// question is a half message to act on.
type question struct {
	fsm.Half
	topic string
}

// Run checks the undecided transactions until the leadership ends.
func (t *Transactions) Run() {
	c := &checker{Transactions: t, warnings: rate.Sometimes{First: 100, Interval: time.Second}}
	interval := min(answerTime/4, t.opts.Timeout/2, t.opts.CheckInterval/2)
	housekeeping.Every(t.lead.Context(), interval, c.scan)
}

func (c *checker) scan() {
	ask, undecided, counted := c.choose()
	records, entry := c.replica.Records(), c.opts.Pending.Writer()
	for _, h := range undecided {
		record, err := c.opts.Pending.Read(records, h.Handle)
		if err != nil {
			continue
		}
		if err := entry.Add(c.setAside(entry.Commands, &record, h)); err != nil {
			return
		}
	}
	if len(ask) > 0 {
		// The count is committed first: it proves the leadership, and precedes any answer.
		entry.Commands = entry.Commands.Change(counted)
	}
	if err := entry.Flush(); err != nil {
		return
	}
	clear(c.allowed) // a producer may have lost its right meanwhile
	for _, q := range ask {
		conn := c.nextToAsk(q)
		if conn == nil {
			continue
		}
		record, err := c.opts.Pending.Read(records, q.Handle)
		if err != nil {
			continue
		}
		if r, kept := c.rounds[q.Position]; kept {
			c.rounds[q.Position] = round{asked: append(r.asked, conn.ID), last: time.Now()}
		}
		record.Properties = record.Properties.With(message.PropertyCheckTimes, strconv.FormatInt(q.Checks, 10))
		_ = conn.Client.(Producer).CheckTransaction(&record, q.Position) // a failure is a missing answer
	}
}

// choose returns a scan's work. The topics that have any share a scan equally, so that
// one's flood does not hold up the checks of others.
func (c *checker) choose() (ask []question, undecided []fsm.Half, counted fsm.Checked) {
	pending, now, earlier := c.replica.Pending(), c.opts.Now().UnixMilli(), c.rounds
	c.producers, c.allowed = c.opts.Groups.ProducerConns(), map[groupTopic][]*groups.Conn{}
	c.rounds, c.shares = map[int64]round{}, map[uint32]*share{}
	for position, r := range earlier {
		if h, isPending := pending.Half(position); isPending && h.Unanswered {
			c.keepRound(h, r)
		}
	}
	if c.steadySince.IsZero() || now < c.lastNow {
		c.steadySince = time.Now()
	}
	c.lastNow = now
	parts, busy := max(c.busy, 1), 0
	pending.Halves(-1, func(h fsm.Half, owner *fsm.Owner) bool {
		due := c.waited(h, now) >= c.waitBeforeCheck(h)
		if !due && !h.Unanswered {
			return true
		}
		q, t := question{h, owner.Topic}, c.shareOf(h.Owner)
		// Each topic has one check in any case. The sum matters only when many have just become busy.
		full := t.checks >= checkedPerScan/parts || t.bytes > bytesPerScan/parts || len(ask)+len(undecided) >= 2*checkedPerScan
		switch {
		case t.checks > 0 && full, pending.Lost(h.Handle), c.opts.Pending.Rests(h.Handle):
			return true
		case due && h.Checks >= int64(c.opts.CheckMax):
			undecided = append(undecided, h)
		case due && len(c.producersOf(q)) > 0: // with nobody to ask, no check is counted
			c.keepRound(h, round{})
			q.Checks++
			ask, counted.Positions = append(ask, q), append(counted.Positions, h.Position)
		case h.Unanswered && c.mayAskAgain(q):
			c.keepRound(h, c.rounds[h.Position])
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

func (c *checker) shareOf(owner uint32) *share {
	if c.shares[owner] == nil {
		c.shares[owner] = &share{}
	}
	return c.shares[owner]
}

// canKeepRound reports whether a half has a round already, or its topic's share allows one more.
func (c *checker) canKeepRound(h fsm.Half) bool {
	_, kept := c.rounds[h.Position]
	return kept || memory.MayGrow(int64(c.shareOf(h.Owner).rounds), int64(len(c.rounds)), maxRounds)
}

// keepRound does nothing beyond the topic's share.
func (c *checker) keepRound(h fsm.Half, r round) {
	if !c.canKeepRound(h) {
		return
	}
	if _, kept := c.rounds[h.Position]; !kept {
		c.shareOf(h.Owner).rounds++
	}
	c.rounds[h.Position] = r
}

// mayAskAgain reports whether a check that has no answer should go to another producer now.
func (c *checker) mayAskAgain(q question) bool {
	r := c.rounds[q.Position]
	return time.Since(r.last) >= answerTime && c.nextToAsk(q) != nil && c.canKeepRound(q.Half)
}

// waited returns the ms since a half was stored or last checked. If the clocks have been set
// back to before then, it counts from that moment: a check must not come early, nor never.
func (c *checker) waited(h fsm.Half, now int64) int64 {
	if h.Since > now+answerTime.Milliseconds() {
		return time.Since(c.steadySince).Milliseconds()
	}
	return now - h.Since
}

// waitBeforeCheck is in ms.
func (c *checker) waitBeforeCheck(h fsm.Half) int64 {
	switch {
	case h.Checks > 0:
		return c.opts.CheckInterval.Milliseconds()
	case h.Immunity > 0:
		return h.Immunity
	}
	return c.opts.Timeout.Milliseconds()
}

// nextToAsk returns a producer that has not had the latest check, if there is one.
// Each check starts with another, since one may not know the answer.
func (c *checker) nextToAsk(q question) *groups.Conn {
	conns := c.producersOf(q)
	for i := range conns {
		if conn := conns[(i+int(q.Checks))%len(conns)]; !slices.Contains(c.rounds[q.Position].asked, conn.ID) {
			return conn
		}
	}
	return nil
}

// producersOf returns the members of a half's producer group that may send to its
// topic. Anybody can join a group, and a check carries the message.
func (c *checker) producersOf(q question) []*groups.Conn {
	key := groupTopic{q.Group, q.topic}
	conns, known := c.allowed[key]
	if known || len(c.producers[q.Group]) == 0 {
		return conns
	}
	barred := func(conn *groups.Conn) bool {
		_, canBeAsked := conn.Client.(Producer)
		who, err := conn.Principal().Quiet().Current()
		return !canBeAsked || err != nil || !who.IsAdmin() && (q.topic == "" || who.MaySend(q.topic) != nil)
	}
	conns = c.producers[q.Group]
	if slices.ContainsFunc(conns, barred) {
		conns = slices.DeleteFunc(slices.Clone(conns), barred)
	}
	c.allowed[key] = conns
	return conns
}

// setAside moves a transaction that nobody decides to where an operator can find it.
func (c *checker) setAside(commands fsm.Commands, record *message.Record, h fsm.Half) fsm.Commands {
	c.warnings.Do(func() {
		c.opts.Logger.Warn("no producer decided a transaction: it is set aside", "topic", record.Topic, "group", h.Group, "now in", message.UndecidedTopic)
	})
	record.Properties = timers.WithoutSchedule(record.Properties).
		With(message.PropertyRealTopic, record.Topic).With(message.PropertyRealQueue, strconv.Itoa(int(record.QueueID)))
	record.Topic, record.QueueID, record.SysFlag = message.UndecidedTopic, 0, record.SysFlag&^message.SysTransactionMask
	return commands.Release(record, h.Handle, 0)
}
