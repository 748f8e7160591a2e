package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
)

func messageCommand() *cli.Command {
	return &cli.Command{
		Name: "message", Usage: "Find a message, with its trace and its state in each group", ArgsUsage: "TOPIC",
		Description: `Example:
   keelmq message orders --key order-7
   keelmq message orders --id 7F00000100002A9F0000000000000A52
   keelmq message orders --queue 3 --offset 1042`,
		Flags: clientFlags(
			&cli.StringFlag{Name: "id", Usage: "its `ID` or offset ID"},
			&cli.StringFlag{Name: "key", Usage: "one of its keys, as a `WORD`"},
			&cli.IntFlag{Name: "queue", Usage: "its queue's `ID`, with --offset"},
			&cli.Int64Flag{Name: "offset", Usage: "its `OFFSET` in that queue", DefaultText: "none"},
		),
		Before: wantArgs(1, 1), Action: connected(findMessages),
	}
}

func findMessages(c *cli.Context, mq *client.Client) error {
	q := inspect.Query{Topic: c.Args().First(), ID: c.String("id"), Key: c.String("key"), QueueID: int32(min(c.Int("queue"), math.MaxInt32)), Offset: c.Int64("offset")}
	ways := slices.DeleteFunc([]bool{q.ID != "", q.Key != "", c.IsSet("offset")}, func(given bool) bool { return !given })
	if len(ways) != 1 || c.IsSet("queue") != c.IsSet("offset") {
		return usage(c, "give --id, or --key, or both --queue and --offset")
	}
	if err := atLeast(c, 0, "queue"); err != nil {
		return err
	}
	stories, err := inspect.Find(c.Context, mq, q)
	if err != nil {
		return err
	}
	texts := make([]string, len(stories))
	for i := range stories {
		texts[i] = formatStory(&stories[i])
	}
	return show(c, stories, strings.Join(texts, "\n\n\n"))
}

func bodyOf(m *inspect.Message) string {
	if m.Body != nil {
		return *m.Body
	}
	return string(m.BodyBase64)
}

func formatStory(s *inspect.Story) string {
	t := newTable("ID", s.ID)
	t.row("Offset ID", s.OffsetID)
	t.row("Place", fmt.Sprintf("%s, queue %d of %s, offset %d", s.BrokerName, s.QueueID, s.Topic, s.Offset))
	t.row("Sent", formatTime(s.SentAt))
	t.row("Stored", formatTime(s.StoredAt))
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		t.row("Property", name+"="+s.Properties[name])
	}
	t.row("Body", bodyOf(&s.Message))
	text := t.String()
	if len(s.Fates) > 0 {
		t = newTable("GROUP", "STATE")
		for _, fate := range s.Fates {
			t.row(fate.Group, fate.State)
		}
		text += "\n\n" + t.String()
	}
	if len(s.Trace) > 0 {
		t = newTable("TIME", "STEP", "GROUP", "OUTCOME")
		for _, e := range s.Trace {
			t.row(formatTime(e.Time), e.Step, e.Group, e.Outcome)
		}
		text += "\n\n" + t.String()
	}
	return text
}
