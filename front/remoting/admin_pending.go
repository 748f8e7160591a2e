package remotingfront

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
	"github.com/keelmq/keelmq/store"
)

const (
	// A page ends after maxListed messages, maxListedBytes of their text, or pageTime.
	maxListed      = 1000
	maxListedBytes = 1 << 20
	pageTime       = 500 * time.Millisecond
	// timersAtOnce is how many timers a search takes from the state at a time.
	timersAtOnce = 4096
)

// pendingSearch walks one page of the pending records. It works on a snapshot, so Commit goes on meanwhile.
type pendingSearch struct {
	*session
	filter  remoting.PendingFilter
	pending *fsm.Pending
	records *fsm.Records
	// position is where the filter's ID points if that is an offset ID, and otherwise -1.
	position int64
	// last is the last record looked at.
	last     fsm.Handle
	deadline time.Time
	page     remoting.PendingList
}

func (s *session) searchPending(request *remoting.Command) (search *pendingSearch, query remoting.PendingQuery, err error) {
	if err := remoting.Unmarshal(request.Body, &query); err != nil {
		return nil, query, err
	}
	search = &pendingSearch{
		session: s, filter: query.Filter, pending: s.replica.Pending(), records: s.replica.Records(), position: -1, deadline: time.Now().Add(pageTime),
	}
	if query.After != nil {
		search.last = fsm.Handle{Due: max(query.After.Due, 0), Position: query.After.Position}
	}
	if _, position, err := message.ParseMessageID(query.Filter.ID); err == nil {
		search.position = position
	}
	last := s.replica.Log().Last()
	search.page = remoting.PendingList{
		Broker: s.opts.BrokerName, Filter: query.Filter, End: cmp.Or(query.End, last.End()),
		Timers: []remoting.PendingMessage{}, Transactions: []remoting.PendingMessage{},
	}
	return search, query, nil
}

// pause ends the page after the last record looked at.
func (p *pendingSearch) pause() {
	p.page.Next = &remoting.PendingCursor{Due: p.last.Due, Position: p.last.Position}
}

// goesOn ends the page once its time is up.
func (p *pendingSearch) goesOn() bool {
	if time.Now().After(p.deadline) {
		p.pause()
	}
	return p.page.Next == nil
}

// halves calls visit with each half message that the state cannot rule out, until the page ends.
func (p *pendingSearch) halves(visit func(h fsm.Half, certain bool)) {
	if p.last.Due > 0 {
		return
	}
	p.pending.Halves(p.last.Position, func(h fsm.Half, owner *fsm.Owner) bool {
		ruledOut := p.filter.Group != "" && h.Group != p.filter.Group || owner.ID != 0 && !p.wantsTopic(owner.Topic)
		if ruledOut || h.Position >= p.page.End {
			return true
		}
		p.last = h.Handle
		visit(h, !p.readsAll() && (owner.ID != 0 || p.filter.Topic == ""))
		return p.goesOn()
	})
}

// timers is halves for the timers. visit may also stop it by returning false.
func (p *pendingSearch) timers(visit func(h fsm.Handle, certain bool) bool) {
	for p.page.Next == nil {
		timers := p.pending.Soonest(p.last, timersAtOnce, p.wantsTimersOf)
		for _, t := range timers {
			p.last = t.Handle
			if t.Position < p.page.End && !visit(t.Handle, p.knowsTimersOf(t.Owner)) || !p.goesOn() {
				return
			}
		}
		if len(timers) < timersAtOnce {
			return
		}
	}
}

// readsAll reports whether the filter asks for something that only the records themselves tell.
func (p *pendingSearch) readsAll() bool {
	return p.filter.Key != "" || p.filter.ID != "" || p.filter.Damaged
}

func (p *pendingSearch) wantsTopic(topic string) bool {
	return p.filter.Topic == "" || p.filter.Topic == topic
}

func (p *pendingSearch) wantsTimersIn(topic string) bool {
	group, isRetry := strings.CutPrefix(topic, message.RetryTopicPrefix)
	return p.wantsTopic(topic) && (p.filter.Group == "" || isRetry && group == p.filter.Group)
}

func (p *pendingSearch) wantsTimersOf(owner *fsm.Owner) bool {
	return owner.ID == 0 || p.wantsTimersIn(owner.Topic)
}

// knowsTimersOf reports whether a wanted owner's timers match without being read.
func (p *pendingSearch) knowsTimersOf(owner uint32) bool {
	return !p.readsAll() && (owner != 0 || p.filter.Topic == "" && p.filter.Group == "")
}

// read returns a record, or its remains, if it is still pending and matches.
func (p *pendingSearch) read(h fsm.Handle) (record message.Record, damaged, matches bool) {
	record, damaged, err := p.inspectPending(p.records, h)
	f := &p.filter
	switch {
	case err != nil, f.Damaged && !damaged, !p.wantsTopic(record.Topic), h.Due > 0 && !p.wantsTimersIn(record.Topic):
	case f.Key != "" && !slices.Contains(strings.Split(record.Properties.Get(message.PropertyKeys), " "), f.Key):
	case f.ID != "" && h.Position != p.position && record.Properties.Get(message.PropertyUniqueKey) != f.ID:
	default:
		matches = true
	}
	return record, damaged, matches
}

// countLaterTimers counts the wanted timers after the last one looked at, without a walk through them.
func (p *pendingSearch) countLaterTimers() (count int) {
	p.pending.OwnersByTime(func(owner fsm.Owner) bool {
		if !p.wantsTimersOf(&owner) {
			return true
		}
		count += owner.Timers
		p.pending.Timers(fsm.Handle{Owner: owner.ID}, func(t fsm.Timer) bool {
			if t.Compare(p.last) > 0 {
				return false
			}
			count--
			return true
		})
		return true
	})
	return count
}

func (s *session) listPending(request *remoting.Command) (*remoting.Command, error) {
	p, query, err := s.searchPending(request)
	if err != nil {
		return nil, err
	}
	page, size := &p.page, 0
	// add returns 1 if the record matches, and lists it if the list is not long enough.
	add := func(h fsm.Half, certain bool, list *[]remoting.PendingMessage, wanted int) int {
		if certain && len(*list) >= wanted {
			return 1
		}
		record, damaged, matches := p.read(h.Handle)
		if !matches {
			return 0
		}
		if len(*list) < wanted {
			m := s.describePending(h, &record, damaged)
			*list, size = append(*list, m), size+len(m.ID)+len(m.Keys)
			if len(*list) >= maxListed || size >= maxListedBytes {
				p.pause()
			}
		}
		return 1
	}
	p.halves(func(h fsm.Half, certain bool) {
		page.TransactionCount += add(h, certain, &page.Transactions, query.Transactions)
	})
	countable := p.knowsTimersOf(0) || !p.readsAll() && p.pending.Owner(0).Timers == 0
	p.timers(func(h fsm.Handle, certain bool) bool {
		page.TimerCount += add(fsm.Half{Handle: h}, certain, &page.Timers, query.Timers)
		if countable && len(page.Timers) >= query.Timers {
			page.TimerCount, page.Next = page.TimerCount+p.countLaterTimers(), nil
			return false
		}
		return true
	})
	return remoting.JSONReply(page), nil
}

// describePending copies the record's text, since the next read reuses its memory.
func (s *session) describePending(h fsm.Half, record *message.Record, damaged bool) remoting.PendingMessage {
	id := strings.Clone(record.Properties.Get(message.PropertyUniqueKey))
	if id == "" {
		id = string(message.AppendMessageID(nil, s.caller.Host(), h.Position))
	}
	return remoting.PendingMessage{
		ID: id, Keys: strings.Clone(record.Properties.Get(message.PropertyKeys)), Topic: strings.Clone(record.Topic),
		StoredAt: record.StoreTime, Due: h.Due, Group: h.Group, Checks: h.Checks, Damaged: damaged,
	}
}

// resolvePending may be repeated: it acts only on what is still pending, and was so before the query's End.
func (s *session) resolvePending(request *remoting.Command) (*remoting.Command, error) {
	p, _, err := s.searchPending(request)
	if err != nil {
		return nil, err
	}
	entry := entryWriter{lead: s.lead}
	act := func(h fsm.Handle, certain, commit bool) {
		matches := certain
		if !certain {
			_, _, matches = p.read(h)
		}
		switch {
		case !matches:
		case commit:
			err = p.commit(&entry, h)
		default:
			err = entry.add(entry.commands.Cancel(h))
		}
		if err != nil {
			p.pause()
		}
	}
	count := &p.page.TransactionCount
	switch action := request.Fields.Get("action"); action {
	case remoting.CancelTimers:
		count = &p.page.TimerCount
		p.timers(func(h fsm.Handle, certain bool) bool {
			act(h, certain, false)
			return true
		})
	case remoting.CommitTransactions, remoting.RollBackTransactions:
		p.halves(func(h fsm.Half, certain bool) { act(h.Handle, certain, action == remoting.CommitTransactions) })
	default:
		return nil, message.Errorf(message.Invalid, "the action %.40q is none of cancel, commit and rollback", action)
	}
	if err == nil {
		err = entry.flush()
	}
	*count = entry.done
	if entry.done > 0 {
		s.wakeTimers()
		s.logger.Info("an operator resolved pending messages", "action", request.Fields.Get("action"), "count", entry.done, "filter", string(remoting.Marshal(p.filter)))
	}
	return remoting.JSONReply(p.page), err
}

// commit leaves a transaction that is damaged pending.
func (p *pendingSearch) commit(entry *entryWriter, h fsm.Handle) error {
	record, err := p.readPending(p.records, h)
	switch {
	case err == nil:
		commands, _ := p.commitHalf(entry.commands, &record, h)
		return entry.add(commands)
	case errors.Is(err, store.ErrNotFound), errors.Is(err, fsm.ErrLost), isDamage(err):
		return nil
	}
	return err
}
