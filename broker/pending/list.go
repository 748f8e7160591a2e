package pending

import (
	"strings"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// Filter chooses the pending messages that match all of its fields that are set. It is logged as JSON.
type Filter struct {
	Topic string `json:"topic,omitempty"`
	// Group is the consumer group of a retry, or the producer group of a transaction.
	Group string `json:"group,omitempty"`
	// Key is one of a message's keys.
	Key string `json:"key,omitempty"`
	// ID is the message's ID, or the offset ID that its send returned.
	ID string `json:"id,omitempty"`
	// Damaged chooses those that cannot be read.
	Damaged bool `json:"damaged,omitempty"`
}

// Query asks for a page of the pending messages: first the transactions, then the timers.
type Query struct {
	Filter Filter
	// Timers and Transactions are how many of each to list. The rest are only counted.
	Timers, Transactions int
	// After is the last page's Next, and End the first page's End.
	After *Cursor
	End   int64
}

// Cursor is the last message that a page has looked at.
type Cursor struct{ Due, Position int64 }

// Page is the answer to a Query.
type Page struct {
	// End is where the log ended at the first page. What was stored since is in no page.
	End int64
	// Timers has the soonest first, and Transactions the oldest.
	Timers, Transactions []Message
	// TimerCount and TransactionCount count all that match, listed or not.
	TimerCount, TransactionCount int
	// Next is set in a page that is not the last.
	Next *Cursor
}

// Message describes a timer or a half message. Times are in epoch ms.
type Message struct {
	// ID is empty if the producer gave none.
	ID, Topic, Keys         string
	Position, StoredAt, Due int64
	// Group and Checks are a transaction's producer group, and how often it has been asked.
	Group  string
	Checks int64
	// Damaged means that it cannot be read. Its keys and time may then be missing.
	Damaged bool
}

// List returns a page of the pending messages.
func (p *Pending) List(who access.Principal, query Query) (Page, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return Page{}, err
	}
	s := p.search(query)
	page, size := &s.page, 0
	// add returns 1 if the record matches, and lists it if the list is not long enough.
	add := func(h fsm.Half, certain bool, list *[]Message, wanted int) int {
		if certain && len(*list) >= wanted {
			return 1
		}
		record, damaged, matches := s.read(h.Handle)
		if !matches {
			return 0
		}
		if len(*list) < wanted {
			m := describe(h, &record, damaged)
			*list, size = append(*list, m), size+len(m.ID)+len(m.Keys)
			if len(*list) >= maxListed || size >= maxListedBytes {
				s.pause()
			}
		}
		return 1
	}
	s.halves(func(h fsm.Half, certain bool) {
		page.TransactionCount += add(h, certain, &page.Transactions, query.Transactions)
	})
	countable := s.knowsTimersOf(0) || !s.readsAll() && s.pending.Owner(0).Timers == 0
	s.timers(func(h fsm.Handle, certain bool) bool {
		page.TimerCount += add(fsm.Half{Handle: h}, certain, &page.Timers, query.Timers)
		if countable && len(page.Timers) >= query.Timers {
			page.TimerCount, page.Next = page.TimerCount+s.countLaterTimers(), nil
			return false
		}
		return true
	})
	return *page, nil
}

// describe copies the record's text, since the next read reuses its memory.
func describe(h fsm.Half, record *message.Record, damaged bool) Message {
	return Message{
		ID: strings.Clone(record.Properties.Get(message.PropertyUniqueKey)), Keys: strings.Clone(record.Properties.Get(message.PropertyKeys)),
		Topic: strings.Clone(record.Topic), Position: h.Position, StoredAt: record.StoreTime, Due: h.Due, Group: h.Group, Checks: h.Checks, Damaged: damaged,
	}
}
