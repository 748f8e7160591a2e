package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func groupCommand() *cli.Command {
	return &cli.Command{
		Name:        "group",
		Usage:       "List, describe, reset and delete consumer groups",
		Description: "Example:\n   keelmq group describe billing",
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "List the groups with their lag",
			Description: "Example:\n   keelmq group list",
			Flags:       clientFlags(), Before: wantArgs(0, 0), Action: connected(listGroups),
		}, {
			Name: "describe", Usage: "Show a group's members, and the lag and owner of each queue", ArgsUsage: "GROUP",
			Description: "Example:\n   keelmq group describe billing",
			Flags:       clientFlags(), Before: wantArgs(1, 1), Action: connected(describeGroup),
		}, {
			Name: "create", Usage: "Create a group, for brokers that do not on first use", ArgsUsage: "GROUP",
			Description: "Example:\n   keelmq group create billing",
			Flags:       clientFlags(), Before: wantArgs(1, 1), Action: connected(createGroup),
		}, {
			Name: "reset", Usage: "Replay or skip messages by moving a group's offsets", ArgsUsage: "GROUP TOPIC",
			Description: `Shows each queue's move, and asks. The group may be running.

Example:
   keelmq group reset billing orders --to 2h --dry-run
   keelmq group reset billing orders --queue 3 --to 1042 --yes`,
			Flags: clientFlags(
				&cli.StringFlag{Name: "to", Usage: "`WHERE` to move the group: " + inspect.PositionForms},
				&cli.IntFlag{Name: "queue", Value: client.AllQueues, DefaultText: "all", Usage: "only the queue with this `ID`"},
				&cli.BoolFlag{Name: "dry-run", Usage: "only show the moves"}, yesFlag(),
			),
			Before: wantArgs(2, 2), Action: connected(resetGroup),
		}, {
			Name: "delete", Usage: "Delete a stopped group with its offsets, retries and dead letters", ArgsUsage: "GROUP",
			Description: "Example:\n   keelmq group delete billing --yes",
			Flags:       clientFlags(yesFlag()), Before: wantArgs(1, 1), Action: connected(deleteGroup),
		}},
	}
}

func groupTable(groups []client.GroupSummary) string {
	t, warnings := newTable("GROUP", "BROKER", "MEMBERS", "LAG", "DEAD LETTERS", "TOPICS"), ""
	for _, g := range groups {
		t.row(g.Name, g.Broker, g.Members, g.Lag, g.DeadLetters, strings.Join(g.Topics, ","))
		if g.HiddenLag > 0 {
			warnings += "\n" + printable(fmt.Sprintf("Warning: %s cannot read %s: a topic has fewer read queues than write queues. Set both with keelmq topic update TOPIC --queues N",
				g.Name, plural(g.HiddenLag, "message")))
		}
		if g.Conflict != "" {
			warnings += "\n" + printable(fmt.Sprintf("Warning: messages for %s wait until its members agree: %s", g.Name, g.Conflict))
		}
		if g.Twins != "" {
			warnings += "\n" + printable(fmt.Sprintf("Warning: %s handles messages twice: %s. Give each its own instance name.", g.Name, g.Twins))
		}
	}
	return t.String() + warnings
}

func listGroups(c *cli.Context, mq *client.Client) error {
	groups, err := mq.Groups(c.Context)
	if err != nil {
		return err
	}
	return show(c, groups, groupTable(groups))
}

// formatMillis is formatTime for epoch ms, where zero is no time.
func formatMillis(ms int64) string {
	if ms == 0 {
		return ""
	}
	return formatTime(time.UnixMilli(ms))
}

func describeGroup(c *cli.Context, mq *client.Client) error {
	parts, err := mq.Group(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	var summaries []client.GroupSummary
	queues := newTable("TOPIC", "BROKER", "QUEUE", "COMMITTED", "END", "LAG", "IN FLIGHT", "WAITING SINCE", "OWNER")
	members, listed := newTable("CLIENT", "ADDRESS", "LANGUAGE", "MODE", "SUBSCRIPTIONS"), map[string]bool{}
	for _, part := range parts {
		summaries = append(summaries, part.GroupSummary)
		for _, q := range part.Queues {
			if q.Hidden {
				q.Owner = "(not a read queue)"
			}
			if q.Resetting {
				q.Owner = strings.TrimSpace(q.Owner + " (being reset)")
			}
			queues.row(q.Topic, q.BrokerName, q.QueueID, q.Committed, q.End, q.Lag, q.InFlight, formatMillis(q.WaitingSince), q.Owner)
		}
		for _, m := range part.Clients {
			if !listed[m.ClientID] {
				listed[m.ClientID] = true
				members.row(m.ClientID, m.Addr, m.Language, m.Role, formatSubscriptions(m.Subscriptions))
			}
		}
	}
	text := fmt.Sprintf("%s\n\n%v", groupTable(summaries), queues)
	if len(listed) > 0 {
		text += "\n\n" + members.String()
	}
	return show(c, parts, text)
}

func formatSubscriptions(subscriptions []remoting.Subscription) string {
	var all []string
	for _, sub := range subscriptions {
		if !strings.HasPrefix(sub.Topic, message.RetryTopicPrefix) {
			all = append(all, fmt.Sprintf("%s (%s)", sub.Topic, sub.Expression))
		}
	}
	return strings.Join(all, ", ")
}

func createGroup(c *cli.Context, mq *client.Client) error {
	name := c.Args().First()
	if err := mq.CreateGroup(c.Context, name); err != nil {
		return err
	}
	return show(c, struct {
		Group string `json:"group"`
	}{name}, "Group "+name+" exists")
}

func resetGroup(c *cli.Context, mq *client.Client) error {
	group, topic := c.Args().Get(0), c.Args().Get(1)
	to, ok := inspect.ParsePosition(c.String("to"), time.Now())
	if !ok {
		return usage(c, "--to must be %s", inspect.PositionForms)
	}
	if err := atLeast(c, 0, "queue"); err != nil {
		return err
	}
	parts, err := mq.Group(c.Context, group) // a mistyped name must not create a group
	if err != nil {
		return err
	}
	moves, err := mq.PlanReset(c.Context, group, topic, c.Int("queue"), to)
	if err != nil {
		return err
	}
	preview, effect := describeMoves(moves, parts)
	if !c.Bool("json") {
		fmt.Fprintf(c.App.Writer, "%s\n\n", preview)
	}
	text, apply := "Nothing was changed. This "+effect, !c.Bool("dry-run")
	if apply {
		if err := confirm(c, fmt.Sprintf("group %s then %s", group, effect)); err != nil {
			return err
		}
		if err := mq.Reset(c.Context, group, moves); err != nil {
			return err
		}
		text = fmt.Sprintf("Group %s now %s", group, effect)
	}
	return show(c, struct {
		Applied bool          `json:"applied"`
		Moves   []client.Move `json:"moves"`
	}{apply, moves}, text)
}

// describeMoves returns a reset's table, and what the group then does.
func describeMoves(moves []client.Move, parts []client.GroupDetail) (preview, effect string) {
	t := newTable("BROKER", "QUEUE", "FROM", "TO", "CHANGE")
	var replayed, skipped int64
	ownOffsets := false
	for _, m := range moves {
		if m.From == client.UnknownOffset {
			t.row(m.BrokerName, m.QueueID, "?", m.To, "?")
			ownOffsets = true
			continue
		}
		t.row(m.BrokerName, m.QueueID, m.From, m.To, fmt.Sprintf("%+d", m.To-m.From))
		replayed, skipped = replayed+max(m.From-m.To, 0), skipped+max(m.To-m.From, 0)
	}
	if !ownOffsets {
		return t.String(), fmt.Sprintf("replays %s and skips %d", plural(replayed, "message"), skipped)
	}
	connected := 0
	for _, part := range parts {
		connected = max(connected, len(part.Clients))
	}
	return t.String(), fmt.Sprintf("moves %s; broadcast members keep their own offsets, so any other stays where it is",
		plural(int64(connected), "connected member"))
}

func countDeadLetters(parts []client.GroupDetail) (count int64) {
	for _, part := range parts {
		count += part.DeadLetters
	}
	return count
}

func deleteGroup(c *cli.Context, mq *client.Client) error {
	name := c.Args().First()
	parts, err := mq.Group(c.Context, name)
	if err != nil {
		return err
	}
	if err := confirm(c, fmt.Sprintf("this deletes group %s, its offsets, its retries and its %s for good", name, plural(countDeadLetters(parts), "dead letter"))); err != nil {
		return err
	}
	if err := mq.DeleteGroup(c.Context, name); err != nil {
		return err
	}
	return show(c, struct {
		Deleted string `json:"deleted"`
	}{name}, "Deleted group "+name)
}
