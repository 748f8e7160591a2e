package client

import (
	"context"
	"fmt"

	"github.com/keelmq/keelmq/remoting"
)

type (
	// PendingList is a broker group's delayed messages, waiting retries and undecided transactions.
	PendingList = remoting.PendingList
	// PendingMessage is one of them.
	PendingMessage = remoting.PendingMessage
	// PendingFilter chooses among them. Its zero value chooses all.
	PendingFilter = remoting.PendingFilter
)

// Pending lists, for each broker group, up to limit delayed messages and as many undecided transactions.
func (c *Client) Pending(ctx context.Context, limit int) ([]PendingList, error) {
	return c.FindPending(ctx, PendingFilter{}, limit)
}

// FindPending is Pending for the messages that match a filter. The lists count all of
// them, whatever the limit. A search by key, ID or damage reads each message that the
// topic and the group do not rule out.
func (c *Client) FindPending(ctx context.Context, filter PendingFilter, limit int) ([]PendingList, error) {
	brokers, err := c.names.cluster(ctx)
	if err != nil {
		return nil, err
	}
	lists := []PendingList{}
	for _, broker := range brokers {
		query := remoting.PendingQuery{Filter: filter, Timers: limit, Transactions: limit}
		list, err := c.pendingPages(ctx, broker.Name, query, remoting.ListPending)
		if err != nil {
			return nil, err
		}
		lists = append(lists, list)
	}
	return lists, nil
}

// pendingPages asks for page after page, and adds them up.
func (c *Client) pendingPages(ctx context.Context, broker string, query remoting.PendingQuery, code remoting.Code, fields ...remoting.Field) (PendingList, error) {
	list := PendingList{Broker: broker, Filter: query.Filter, Timers: []PendingMessage{}, Transactions: []PendingMessage{}}
	for {
		page, err := decode[PendingList](c.admin.call(ctx, broker, remoting.NewCommand(code, fields...).WithBody(remoting.Marshal(query))))
		if err != nil {
			return list, fmt.Errorf("%s: %w", broker, err)
		}
		list.End = page.End
		list.Timers, list.TimerCount = append(list.Timers, page.Timers...), list.TimerCount+page.TimerCount
		list.Transactions, list.TransactionCount = append(list.Transactions, page.Transactions...), list.TransactionCount+page.TransactionCount
		if page.Next == nil {
			return list, nil
		}
		query.After, query.End = page.Next, page.End
		query.Timers, query.Transactions = query.Timers-len(page.Timers), query.Transactions-len(page.Transactions)
	}
}

// CancelPending drops the delayed messages and retries that FindPending has counted, listed
// or not, but none that was stored since. It returns how many were still pending, and after
// an error at least how many it has dropped.
func (c *Client) CancelPending(ctx context.Context, found []PendingList) (int, error) {
	return c.resolvePending(ctx, found, remoting.CancelTimers)
}

// CommitPending is CancelPending for the transactions, which it commits. One that is damaged stays pending.
func (c *Client) CommitPending(ctx context.Context, found []PendingList) (int, error) {
	return c.resolvePending(ctx, found, remoting.CommitTransactions)
}

// RollBackPending is CancelPending for the transactions.
func (c *Client) RollBackPending(ctx context.Context, found []PendingList) (int, error) {
	return c.resolvePending(ctx, found, remoting.RollBackTransactions)
}

func (c *Client) resolvePending(ctx context.Context, found []PendingList, action string) (count int, err error) {
	for _, list := range found {
		if list.End == 0 {
			return count, invalid("the list is not one that FindPending returned")
		}
		query := remoting.PendingQuery{Filter: list.Filter, End: list.End}
		done, err := c.pendingPages(ctx, list.Broker, query, remoting.ResolvePending, remoting.ResolveHeader{Action: action}.Fields()...)
		count += done.TimerCount + done.TransactionCount
		if err != nil {
			return count, err
		}
	}
	return count, nil
}
