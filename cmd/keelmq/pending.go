package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
)

// shownBeforeResolving is how many of the messages the question before a change lists.
const shownBeforeResolving = 10

// pendingKind is the timers or the transactions of some lists.
type pendingKind struct {
	noun  string
	count func(client.PendingList) int
	table func([]client.PendingList) *table
}

var (
	pendingTimers       = pendingKind{"delayed message", func(l client.PendingList) int { return l.TimerCount }, timerTable}
	pendingTransactions = pendingKind{"undecided transaction", func(l client.PendingList) int { return l.TransactionCount }, transactionTable}
)

// resolution is a subcommand that ends the wait of pending messages.
type resolution struct {
	name, usage string
	kind        pendingKind
	// will and did are the verb in the question and in the answer.
	will, did string
	do        func(*client.Client, context.Context, []client.PendingList) (int, error)
}

func pendingCommand() *cli.Command {
	return &cli.Command{
		Name: "pending", Usage: "List, cancel or decide delayed messages, waiting retries and undecided transactions",
		Description: "Example:\n   keelmq pending --topic orders --count 5",
		Flags:       pendingFlags(&cli.IntFlag{Name: "count", Aliases: []string{"c"}, Value: 20, Usage: "list at most this `NUMBER` of each kind"}),
		Action: func(c *cli.Context) error {
			if c.NArg() > 0 {
				return chooseCommand(c)
			}
			return connected(listPending)(c)
		},
		Subcommands: []*cli.Command{
			resolution{"cancel", "Drop delayed messages and waiting retries", pendingTimers, "drops", "Cancelled", (*client.Client).CancelPending}.command(),
			resolution{"commit", "Commit undecided transactions", pendingTransactions, "commits", "Committed", (*client.Client).CommitPending}.command(),
			resolution{"rollback", "Roll back undecided transactions", pendingTransactions, "rolls back", "Rolled back", (*client.Client).RollBackPending}.command(),
		},
	}
}

func pendingFlags(own ...cli.Flag) []cli.Flag {
	return clientFlags(append([]cli.Flag{
		&cli.StringFlag{Name: "topic", Usage: "only those of this `TOPIC`"},
		&cli.StringFlag{Name: "group", Usage: "only this consumer `GROUP`'s retries, or this producer group's transactions"},
		&cli.StringFlag{Name: "key", Usage: "only those with this `KEY`"},
		&cli.StringFlag{Name: "id", Usage: "only the message with this `ID`"},
		&cli.BoolFlag{Name: "damaged", Usage: "only those that cannot be read"},
	}, own...)...)
}

func pendingFilter(c *cli.Context) (client.PendingFilter, error) {
	// An unset variable in a script must not widen the filter.
	for _, name := range []string{"topic", "group", "key", "id"} {
		if c.IsSet(name) && c.String(name) == "" {
			return client.PendingFilter{}, usage(c, "--%s is empty", name)
		}
	}
	return client.PendingFilter{Topic: c.String("topic"), Group: c.String("group"), Key: c.String("key"), ID: c.String("id"), Damaged: c.Bool("damaged")}, nil
}

func listPending(c *cli.Context, mq *client.Client) error {
	filter, err := pendingFilter(c)
	if err != nil {
		return err
	}
	if err := atLeast(c, 1, "count"); err != nil {
		return err
	}
	lists, err := mq.FindPending(c.Context, filter, c.Int("count"))
	if err != nil {
		return err
	}
	text := pendingTimers.section(lists) + "\n\n" + pendingTransactions.section(lists)
	if slices.ContainsFunc(lists, hasDamaged) {
		text += "\n\nA damaged message is not delivered. Unless a member that is down has it whole, drop it with\n" +
			`"keelmq pending cancel --damaged" or, if it is a transaction, "keelmq pending rollback --damaged".`
	}
	return show(c, lists, text)
}

func hasDamaged(list client.PendingList) bool {
	return slices.ContainsFunc(slices.Concat(list.Timers, list.Transactions), func(m client.PendingMessage) bool { return m.Damaged })
}

func (k pendingKind) total(lists []client.PendingList) (total int) {
	for _, list := range lists {
		total += k.count(list)
	}
	return total
}

func (k pendingKind) section(lists []client.PendingList) string {
	total := k.total(lists)
	if total == 0 {
		return plural(total, k.noun)
	}
	return fmt.Sprintf("%s\n%v", plural(total, k.noun), k.table(lists))
}

func timerTable(lists []client.PendingList) *table {
	t := newTable("DUE", "BROKER", "TOPIC", "ID", "KEYS")
	for _, list := range lists {
		for _, m := range list.Timers {
			t.row(marked(m, formatMillis(m.Due), list.Broker, m.Topic, m.ID, m.Keys)...)
		}
	}
	return t
}

func transactionTable(lists []client.PendingList) *table {
	t := newTable("STORED", "BROKER", "TOPIC", "ID", "KEYS", "PRODUCER GROUP", "CHECKS")
	for _, list := range lists {
		for _, m := range list.Transactions {
			t.row(marked(m, formatMillis(m.StoredAt), list.Broker, m.Topic, m.ID, m.Keys, m.Group, m.Checks)...)
		}
	}
	return t
}

func marked(m client.PendingMessage, cells ...any) []any {
	if m.Damaged {
		return append(cells, "damaged")
	}
	return cells
}

func (r resolution) command() *cli.Command {
	return &cli.Command{
		Name: r.name, Usage: r.usage,
		Description: fmt.Sprintf("It acts on all that match, but on none that is sent after it has asked.\n\nExample:\n   keelmq pending %s --topic orders --key order-17", r.name),
		Flags:       pendingFlags(&cli.BoolFlag{Name: "all", Usage: "act without a filter"}, yesFlag()),
		Before:      wantArgs(0, 0), Action: connected(r.run),
	}
}

func (r resolution) run(c *cli.Context, mq *client.Client) error {
	filter, err := pendingFilter(c)
	if err != nil {
		return err
	}
	if filter == (client.PendingFilter{}) && !c.Bool("all") {
		return usage(c, "give --topic, --group, --key, --id or --damaged, or else --all")
	}
	lists, err := mq.FindPending(c.Context, filter, shownBeforeResolving)
	if err != nil {
		return err
	}
	found, done := r.kind.total(lists), 0
	if found > 0 {
		if !c.Bool("yes") {
			fmt.Fprintln(c.App.ErrWriter, r.kind.table(lists))
		}
		if err := confirm(c, fmt.Sprintf("this %s %s for good", r.will, plural(found, r.kind.noun))); err != nil {
			return err
		}
		if done, err = r.do(mq, c.Context, lists); err != nil {
			return fmt.Errorf("stopped after at least %d of %d: %w", done, found, err)
		}
	}
	text := fmt.Sprintf("%s %s", r.did, plural(done, r.kind.noun))
	if done < found {
		text += fmt.Sprintf(" of %d. The rest had been delivered or decided meanwhile, or are damaged and cannot be committed", found)
	}
	return show(c, struct {
		Action string `json:"action"`
		Found  int    `json:"found"`
		Count  int    `json:"count"`
	}{r.name, found, done}, text)
}
