package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/message"
)

func topicCommand() *cli.Command {
	return &cli.Command{
		Name:        "topic",
		Usage:       "List, describe, create, update and delete topics",
		Description: "Example:\n   keelmq topic create orders --queues 16",
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "List the topics",
			Description: "Example:\n   keelmq topic list --all",
			Flags:       clientFlags(&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Usage: "include system and retry topics"}),
			Before:      wantArgs(0, 0), Action: connected(listTopics),
		}, {
			Name: "describe", Usage: "Show a topic's settings and what each queue holds", ArgsUsage: "TOPIC",
			Description: "Example:\n   keelmq topic describe orders",
			Flags:       clientFlags(),
			Before:      wantArgs(1, 1), Action: connected(describeTopic),
		}, {
			Name: "create", Usage: "Create a topic on every broker group", ArgsUsage: "TOPIC",
			Description: "Succeeds if the topic already has these settings.\n\nExample:\n   keelmq topic create orders --queues 16",
			Flags:       clientFlags(settingsFlags("8", "rw")...),
			Before:      wantArgs(1, 1), Action: connected(createTopic),
		}, {
			Name: "update", Usage: "Change a topic's queues or permission", ArgsUsage: "TOPIC",
			Description: "Another number of queues maps order keys to other queues.\n\nExample:\n   keelmq topic update orders --permission r",
			Flags:       clientFlags(append(settingsFlags("unchanged", "unchanged"), yesFlag())...),
			Before:      wantArgs(1, 1), Action: connected(updateTopic),
		}, {
			Name: "delete", Usage: "Delete a topic and its messages", ArgsUsage: "TOPIC",
			Description: "Example:\n   keelmq topic delete orders --yes",
			Flags:       clientFlags(yesFlag()),
			Before:      wantArgs(1, 1), Action: connected(deleteTopic),
		}},
	}
}

func settingsFlags(queues, permission string) []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "queues", Aliases: []string{"q"}, Usage: "the `NUMBER` of queues on each broker group", DefaultText: queues},
		&cli.StringFlag{Name: "permission", Usage: "what clients may do, as a `MODE`: rw, r or w", DefaultText: permission},
	}
}

func readSettings(c *cli.Context) (client.TopicSettings, error) {
	settings := client.TopicSettings{Queues: c.Int("queues")}
	for _, p := range []client.Permission{client.ReadWrite, client.ReadOnly, client.WriteOnly} {
		if strings.EqualFold(c.String("permission"), p.String()) {
			settings.Permission = p
		}
	}
	if c.IsSet("permission") && settings.Permission == 0 {
		return settings, usage(c, "--permission must be rw, r or w")
	}
	return settings, atLeast(c, 1, "queues")
}

// isSystemTopic reports whether brokers make a topic for their own use.
func isSystemTopic(name string, brokers []client.Broker) bool {
	return message.IsRetryTopic(name) ||
		slices.ContainsFunc(brokers, func(b client.Broker) bool { return message.IsSystemTopic(name, b.Cluster, b.Name) })
}

func topicTable(topics []client.Topic) string {
	t := newTable("TOPIC", "BROKER", "QUEUES", "PERMISSION")
	for _, topic := range topics {
		queues := fmt.Sprint(topic.WriteQueues)
		if topic.ReadQueues != topic.WriteQueues {
			queues = fmt.Sprintf("%d read, %d write", topic.ReadQueues, topic.WriteQueues)
		}
		t.row(topic.Name, topic.Broker, queues, topic.Permission)
	}
	return t.String()
}

func listTopics(c *cli.Context, mq *client.Client) error {
	brokers, err := mq.Brokers(c.Context)
	if err != nil {
		return err
	}
	all, err := mq.Topics(c.Context)
	if err != nil {
		return err
	}
	topics := []client.Topic{}
	for _, topic := range all {
		if c.Bool("all") || !isSystemTopic(topic.Name, brokers) {
			topics = append(topics, topic)
		}
	}
	return show(c, topics, topicTable(topics))
}

func describeTopic(c *cli.Context, mq *client.Client) error {
	name := c.Args().First()
	shares, err := mq.Topic(c.Context, name)
	if err != nil {
		return err
	}
	queues, err := mq.TopicQueues(c.Context, name)
	if err != nil {
		return err
	}
	t := newTable("BROKER", "QUEUE", "MESSAGES", "MIN OFFSET", "MAX OFFSET", "LAST STORED")
	for _, q := range queues {
		t.row(q.BrokerName, q.QueueID, q.MaxOffset-q.MinOffset, q.MinOffset, q.MaxOffset, formatTime(q.LastStored))
	}
	total := countMessages(queues)
	return show(c, struct {
		Name     string             `json:"name"`
		Messages int64              `json:"messages"`
		Brokers  []client.Topic     `json:"brokers"`
		Queues   []client.QueueInfo `json:"queues"`
	}{name, total, shares, queues}, fmt.Sprintf("%s\n\n%v\n\n%s", topicTable(shares), t, plural(total, "message")))
}

func countMessages(queues []client.QueueInfo) (total int64) {
	for _, q := range queues {
		total += q.MaxOffset - q.MinOffset
	}
	return total
}

func showTopic(c *cli.Context, mq *client.Client, name string) error {
	shares, err := mq.Topic(c.Context, name)
	if err != nil {
		return err
	}
	return show(c, shares, topicTable(shares))
}

func createTopic(c *cli.Context, mq *client.Client) error {
	settings, err := readSettings(c)
	if err != nil {
		return err
	}
	if err := mq.CreateTopic(c.Context, c.Args().First(), settings); err != nil {
		return err
	}
	return showTopic(c, mq, c.Args().First())
}

func updateTopic(c *cli.Context, mq *client.Client) error {
	name := c.Args().First()
	settings, err := readSettings(c)
	if err != nil {
		return err
	}
	if settings == (client.TopicSettings{}) {
		return usage(c, "give --queues or --permission")
	}
	queues, err := mq.TopicQueues(c.Context, name)
	if err != nil {
		return err
	}
	if settings.Queues != 0 {
		if err := confirmQueueCount(c, mq, name, queues, settings.Queues); err != nil {
			return err
		}
	}
	if err := mq.UpdateTopic(c.Context, name, settings); err != nil {
		return err
	}
	return showTopic(c, mq, name)
}

// confirmQueueCount asks before queues are taken, and before they are added to a topic whose messages have order keys.
func confirmQueueCount(c *cli.Context, mq *client.Client, name string, queues []client.QueueInfo, count int) error {
	taken := slices.DeleteFunc(slices.Clone(queues), func(q client.QueueInfo) bool { return int(q.QueueID) < count })
	if len(taken) > 0 {
		return confirm(c, fmt.Sprintf("this takes %s from topic %s, so order keys move to other queues; the %s there can be read until retention ends",
			plural(len(taken), "queue"), name, plural(countMessages(taken), "message")))
	}
	if c.Bool("yes") || slices.ContainsFunc(queues, func(q client.QueueInfo) bool { return int(q.QueueID) == count-1 }) {
		return nil
	}
	for _, q := range queues {
		if q.MaxOffset == q.MinOffset {
			continue
		}
		newest, err := mq.MessagesAt(c.Context, name, q.QueueID, q.MaxOffset-1)
		if err != nil && !errors.Is(err, client.ErrMessageNotFound) && !errors.Is(err, client.ErrPermission) {
			return err
		}
		if slices.ContainsFunc(newest, func(d *client.Delivery) bool { return d.OrderKey != "" }) {
			return confirm(c, fmt.Sprintf("this adds queues to topic %s, so order keys move, and a key's next message can overtake those that are still unread", name))
		}
	}
	return nil
}

func deleteTopic(c *cli.Context, mq *client.Client) error {
	name := c.Args().First()
	if !c.Bool("yes") {
		queues, err := mq.TopicQueues(c.Context, name)
		if err != nil {
			return err
		}
		if err := confirm(c, fmt.Sprintf("this deletes topic %s and its %s for good", name, plural(countMessages(queues), "message"))); err != nil {
			return err
		}
	}
	if err := mq.DeleteTopic(c.Context, name); err != nil {
		return err
	}
	return show(c, struct {
		Deleted string `json:"deleted"`
	}{name}, "Deleted topic "+name)
}
