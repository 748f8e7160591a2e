package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
)

func pendingCommand() *cli.Command {
	return &cli.Command{
		Name: "pending", Usage: "List delayed messages, waiting retries and undecided transactions",
		Description: "Example:\n   keelmq pending --count 5",
		Flags:       clientFlags(&cli.IntFlag{Name: "count", Aliases: []string{"c"}, Value: 20, Usage: "at most this `NUMBER` of each kind, up to 1000"}),
		Before:      wantArgs(0, 0), Action: connected(listPending),
	}
}

func listPending(c *cli.Context, mq *client.Client) error {
	if err := atLeast(c, 1, "count"); err != nil {
		return err
	}
	lists, err := mq.Pending(c.Context, min(c.Int("count"), 1000))
	if err != nil {
		return err
	}
	timers, transactions := newTable("DUE", "BROKER", "TOPIC", "ID", "KEYS"), newTable("STORED", "BROKER", "TOPIC", "ID", "KEYS", "PRODUCER GROUP", "CHECKS")
	var timerCount, transactionCount int
	for _, list := range lists {
		timerCount, transactionCount = timerCount+list.TimerCount, transactionCount+list.TransactionCount
		for _, m := range list.Timers {
			timers.row(formatMillis(m.Due), list.Broker, m.Topic, m.ID, m.Keys)
		}
		for _, m := range list.Transactions {
			transactions.row(formatMillis(m.StoredAt), list.Broker, m.Topic, m.ID, m.Keys, m.Group, m.Checks)
		}
	}
	section := func(count int, noun string, t *table) string {
		if count == 0 {
			return plural(count, noun)
		}
		return fmt.Sprintf("%s\n%v", plural(count, noun), t)
	}
	return show(c, lists, section(timerCount, "delayed message", timers)+"\n\n"+section(transactionCount, "undecided transaction", transactions))
}
