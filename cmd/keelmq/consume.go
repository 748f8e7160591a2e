package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

func consumeCommand() *cli.Command {
	return &cli.Command{
		Name:      "consume",
		Usage:     "Print a topic's messages",
		ArgsUsage: "TOPIC",
		Description: `Prints one message on each line and stops at the end of the topic. A body that is
not plain text is quoted and escaped. Order holds within a queue, not between queues.

Without --group it changes nothing. With --group it joins that group, takes its
share of the queues, and commits what it has printed.

Example:
   keelmq consume orders --from 10m --tag 'paid || refunded'
   keelmq consume orders --group billing --follow`,
		Flags: clientFlags(
			&cli.StringFlag{Name: "group", Aliases: []string{"g"}, Usage: "consume as a member of this `GROUP`"},
			&cli.BoolFlag{Name: "pop", Usage: "share the topic with the group message by message; needs --group and --follow"},
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "wait for new messages until Ctrl-C"},
			&cli.StringFlag{
				Name: "from", Value: "earliest",
				Usage: "the `START`, unless the group has an offset: " + inspect.PositionForms,
			},
			&cli.IntFlag{Name: "count", Aliases: []string{"c"}, Usage: "stop after this `NUMBER` of messages", DefaultText: "no limit"},
			&cli.StringFlag{Name: "tag", Usage: "only these `TAGS`, as in 'a || b'"},
			&cli.StringFlag{Name: "sql", Usage: "only messages whose properties meet this SQL92 `CONDITION`"},
			&cli.BoolFlag{Name: "verbose", Aliases: []string{"v"}, Usage: "put the time, queue, offset, ID, tag and keys before each body"},
			&cli.BoolFlag{Name: "raw", Usage: "print bodies unescaped; not to a terminal"},
		),
		Before: wantArgs(1, 1),
		Action: func(c *cli.Context) error {
			ctx, fail := context.WithCancelCause(c.Context)
			defer fail(nil)
			c.Context = ctx
			follow := c.Bool("follow")
			return connected(consume, client.WithErrorHandler(func(err error) {
				if follow {
					fmt.Fprintln(c.App.ErrWriter, "keelmq: still trying:", printable(err.Error()))
				} else {
					fail(&trouble{err})
				}
			}))(c)
		},
	}
}

// trouble marks a context that a background error ended, and not Ctrl-C.
type trouble struct{ error }

// checkStart refuses an offset that is far outside all of the topic's queues.
func checkStart(c *cli.Context, mq *client.Client, start client.Position) error {
	offset, _ := start.Offset()
	if offset == 0 {
		return nil
	}
	queues, err := mq.TopicQueues(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	span := remoting.QueueRange{Min: math.MaxInt64}
	for _, q := range queues {
		span.Min, span.Max = min(span.Min, q.MinOffset), max(span.Max, q.MaxOffset)
	}
	if refusal, refused := errors.AsType[*message.Error](message.CheckOffset(offset, span.Min, span.Max)); refused {
		return usage(c, "--from: %s", refusal.Reason)
	}
	return nil
}

func openConsumer(c *cli.Context, mq *client.Client) (*client.Consumer, error) {
	start, ok := inspect.ParsePosition(c.String("from"), time.Now())
	switch {
	case !ok:
		return nil, usage(c, "--from %q is not %s", c.String("from"), inspect.PositionForms)
	case c.Bool("pop") && (!c.IsSet("group") || !c.Bool("follow")):
		return nil, usage(c, "--pop needs --group and --follow")
	case c.Bool("raw") && (c.Bool("json") || c.Bool("verbose")):
		return nil, usage(c, "--raw cannot go with --json or --verbose")
	case c.Bool("raw") && isTerminal(os.Stdout):
		return nil, usage(c, "--raw does not write to a terminal: redirect it to a file or a pipe")
	}
	if err := atLeast(c, 1, "count"); err != nil {
		return nil, err
	}
	if err := checkStart(c, mq, start); err != nil {
		return nil, err
	}
	options := []client.ConsumerOption{client.WithStart(start), client.WithTags(c.String("tag")), client.WithSQL(c.String("sql"))}
	if !c.Bool("follow") {
		options = append(options, client.WithStopAtEnd())
	}
	if c.Bool("pop") {
		options = append(options, client.WithPop())
	}
	if c.IsSet("group") {
		return mq.NewConsumer(c.Context, c.String("group"), c.Args().First(), options...)
	}
	return mq.NewReader(c.Context, c.Args().First(), options...)
}

func consume(c *cli.Context, mq *client.Client) error {
	consumer, err := openConsumer(c, mq)
	if err == nil {
		err = errors.Join(printMessages(c, consumer), consumer.Close())
	}
	if cause, ok := errors.AsType[*trouble](context.Cause(c.Context)); ok {
		return cause.error
	}
	return err
}

func printMessages(c *cli.Context, consumer *client.Consumer) error {
	write, left := messageWriter(c), c.Int("count")
	for d, err := range consumer.Messages(c.Context) {
		if err != nil {
			break // the context has ended
		}
		if d.BodyErr != nil {
			fmt.Fprintln(c.App.ErrWriter, "keelmq:", printable(d.BodyErr.Error()))
		}
		if err := write(d); err != nil {
			return err
		}
		d.Ack()
		if left--; left == 0 {
			break
		}
	}
	return nil
}

// messageWriter does not buffer: a message must be written before it is acknowledged.
func messageWriter(c *cli.Context) func(*client.Delivery) error {
	w, asJSON, raw, verbose := c.App.Writer, c.Bool("json"), c.Bool("raw"), c.Bool("verbose")
	return func(d *client.Delivery) (err error) {
		switch {
		case asJSON:
			err = printJSON(w, inspect.View(d))
		case raw:
			_, err = fmt.Fprintf(w, "%s\n", d.Body)
		case verbose:
			_, err = fmt.Fprintf(w, "%s  %s/%d@%d  %s  %s  %s  %s\n", formatTime(d.StoredAt), cell(d.Queue.BrokerName), d.Queue.QueueID,
				d.Offset, cell(d.ID), cell(d.Tag), cell(strings.Join(d.Keys(), ",")), printable(string(d.Body)))
		default:
			_, err = fmt.Fprintln(w, printable(string(d.Body)))
		}
		return err
	}
}
