package remotingfront

import (
	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func (s *session) listPending(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	return s.pendingPage(who, acl.Monitor, request, s.subjects.Pending.List)
}

func (s *session) resolvePending(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	switch action := remoting.DecodeResolve(request).Action; action {
	case remoting.CancelTimers:
		return s.pendingPage(who, acl.Admin, request, s.subjects.Pending.CancelTimers)
	case remoting.CommitTransactions:
		return s.pendingPage(who, acl.Admin, request, s.subjects.Transactions.CommitMatching)
	case remoting.RollBackTransactions:
		return s.pendingPage(who, acl.Admin, request, s.subjects.Pending.RollBackHalves)
	default:
		return nil, rightsFirst(who.Needs(acl.Admin), message.Errorf(message.Invalid, "the action %.40q is none of cancel, commit and rollback", action))
	}
}

// pendingPage serves a request whose body is a query, and whose reply is a page.
func (s *session) pendingPage(who access.Principal, needed acl.Role, request *remoting.Command, serve func(access.Principal, pending.Query) (pending.Page, error)) (*remoting.Command, error) {
	var q remoting.PendingQuery
	if err := remoting.Unmarshal(request.Body, &q); err != nil {
		return nil, rightsFirst(who.Needs(needed), err)
	}
	page, err := serve(who, pending.Query{
		Filter: pending.Filter(q.Filter), Timers: q.Timers, Transactions: q.Transactions, After: (*pending.Cursor)(q.After), End: q.End,
	})
	if err != nil {
		return nil, err
	}
	return remoting.JSONReply(remoting.PendingList{
		Broker: s.front.opts.BrokerName, Filter: q.Filter, End: page.End, Next: (*remoting.PendingCursor)(page.Next),
		Timers: s.wirePending(page.Timers), Transactions: s.wirePending(page.Transactions),
		TimerCount: page.TimerCount, TransactionCount: page.TransactionCount,
	}), nil
}

// wirePending gives a message without an ID its offset ID.
func (s *session) wirePending(messages []pending.Message) []remoting.PendingMessage {
	list := make([]remoting.PendingMessage, len(messages))
	for i, m := range messages {
		if m.ID == "" {
			m.ID = string(message.AppendMessageID(nil, s.caller.Host(), m.Position))
		}
		list[i] = remoting.PendingMessage{
			ID: m.ID, Topic: m.Topic, Keys: m.Keys, StoredAt: m.StoredAt, Due: m.Due, Group: m.Group, Checks: m.Checks, Damaged: m.Damaged,
		}
	}
	return list
}
