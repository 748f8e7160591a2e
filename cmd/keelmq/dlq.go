package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
	"github.com/keelmq/keelmq/message"
)

// shownBody bounds a body in a table, in characters.
const shownBody = 60

func dlqCommand() *cli.Command {
	return &cli.Command{
		Name:        "dlq",
		Usage:       "List a group's dead letters, or give them back to it",
		Description: "Example:\n   keelmq dlq list billing",
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "List the dead letters that have not been redriven, oldest first", ArgsUsage: "GROUP",
			Description: "Example:\n   keelmq dlq list billing --count 5 --json",
			Flags:       clientFlags(&cli.IntFlag{Name: "count", Aliases: []string{"c"}, Value: 100, Usage: "at most this `NUMBER`"}),
			Before:      wantArgs(1, 1), Action: connected(listDeadLetters),
		}, {
			Name: "redrive", Usage: "Give dead letters back to their group", ArgsUsage: "GROUP",
			Description: "Each goes back once, to this group alone, with all its retries restored.\n\nExample:\n   keelmq dlq redrive billing --count 10",
			Flags:       clientFlags(&cli.IntFlag{Name: "count", Aliases: []string{"c"}, Usage: "only this `NUMBER` of the oldest", DefaultText: "all"}, yesFlag()),
			Before:      wantArgs(1, 1), Action: connected(redrive),
		}},
	}
}

func listDeadLetters(c *cli.Context, mq *client.Client) error {
	if err := atLeast(c, 1, "count"); err != nil {
		return err
	}
	letters, err := mq.DeadLetters(c.Context, c.Args().First(), c.Int("count"))
	if err != nil {
		return err
	}
	t := newTable("DIED", "TOPIC", "ID", "KEYS", "TRIES", "BODY")
	for _, d := range letters {
		t.row(formatTime(d.StoredAt), d.Property(message.PropertyRetryTopic), d.ID, strings.Join(d.Keys(), ","), d.Retries, fmt.Sprintf("%.*s", shownBody, d.Body))
	}
	return show(c, inspect.Views(letters), t.String())
}

func redrive(c *cli.Context, mq *client.Client) error {
	if err := atLeast(c, 1, "count"); err != nil {
		return err
	}
	group := c.Args().First()
	parts, err := mq.Group(c.Context, group)
	if err != nil {
		return err
	}
	count := countDeadLetters(parts)
	if c.IsSet("count") {
		count = min(count, int64(c.Int("count")))
	}
	if count > 0 {
		if err := confirm(c, fmt.Sprintf("group %s then gets %s again", group, plural(count, "dead letter"))); err != nil {
			return err
		}
	}
	if count, err = mq.Redrive(c.Context, group, count); err != nil {
		return fmt.Errorf("after %s: %w", plural(count, "dead letter"), err)
	}
	return show(c, struct {
		Redriven int64 `json:"redriven"`
	}{count}, fmt.Sprintf("Gave %s back to %s", plural(count, "dead letter"), group))
}
