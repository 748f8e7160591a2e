package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/remoting"
)

func benchCommand() *cli.Command {
	return &cli.Command{
		Name:        "bench",
		Usage:       "Measure rate and latency, of keelmq or RocketMQ",
		Description: "The messages stay in the topic until retention removes them.\n\nExample:\n   keelmq bench send && keelmq bench read",
		Subcommands: []*cli.Command{{
			Name: "send", Usage: "Measure acknowledged sends",
			Description: "Latency is a request's round trip. Requests have the Java client's header.\n\nExample:\n   keelmq bench send --in-flight 1 --duration 5s",
			Flags:       benchFlags(sendLoadFlags()...),
			Before:      wantArgs(0, 0), Action: runBench(bench.Send, 1),
		}, {
			Name: "read", Usage: "Measure reading the topic's backlog once",
			Description: "Latency is a pull's round trip. One pull is in flight for each queue.\n\nExample:\n   keelmq bench read --pull 256",
			Flags:       benchFlags(pullFlag(32)),
			Before:      wantArgs(0, 0), Action: runBench(bench.Read, 0),
		}, {
			Name: "e2e", Usage: "Measure sending and receiving at once",
			Description: "Latency is from a message's send to its arrival.\n\nExample:\n   keelmq bench e2e --in-flight 16 --json",
			Flags:       benchFlags(append(sendLoadFlags(), pullFlag(256))...),
			Before:      wantArgs(0, 0), Action: runBench(bench.EndToEnd, bench.StampSize),
		}},
	}
}

func benchFlags(own ...cli.Flag) []cli.Flag {
	return clientFlags(append(own,
		&cli.StringFlag{Name: "topic", Value: "keelmq_bench", Usage: "the `TOPIC` to use"},
		&cli.IntFlag{Name: "connections", Value: 4, Usage: "the `NUMBER` of connections to each broker group"},
		&cli.DurationFlag{Name: "duration", Aliases: []string{"d"}, Value: 5 * time.Second, Usage: "measure for at most this `DURATION`"},
	)...)
}

func sendLoadFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "size", Value: "1KiB", Usage: "the `SIZE` of a body"},
		&cli.IntFlag{Name: "batch", Value: 1, Usage: "the `NUMBER` of messages in a request"},
		&cli.IntFlag{Name: "in-flight", Value: 256, Usage: "the `NUMBER` of requests in flight"},
		&cli.IntFlag{Name: "queues", Value: 8, Usage: "the `NUMBER` of queues to use on each broker group"},
		&cli.DurationFlag{Name: "warmup", Value: time.Second, Usage: "run for this `DURATION` before measuring"},
	}
}

func pullFlag(messages int) cli.Flag {
	return &cli.IntFlag{Name: "pull", Value: messages, Usage: "the `NUMBER` of messages asked for in a pull"}
}

// readBenchOptions reads a body size only if minSize is above 0.
func readBenchOptions(c *cli.Context, minSize uint64) (bench.Options, error) {
	o := bench.Options{
		Topic: c.String("topic"), Queues: c.Int("queues"), Batch: c.Int("batch"), InFlight: c.Int("in-flight"),
		Connections: c.Int("connections"), Pull: c.Int("pull"), Warmup: c.Duration("warmup"), Duration: c.Duration("duration"),
	}
	if err := atLeast(c, 1, "queues", "batch", "in-flight", "connections", "pull"); err != nil {
		return o, err
	}
	if o.Duration <= 0 || o.Warmup < 0 {
		return o, usage(c, "--duration must be above 0, and --warmup must not be negative")
	}
	if minSize > 0 {
		size, err := humanize.ParseBytes(c.String("size"))
		if err != nil || size < minSize || size > uint64(client.LargestBodySize/o.Batch) {
			return o, usage(c, "--size must be like 100 or 1KiB, at least %d, and at most the broker's --max-message-size for a whole batch", minSize)
		}
		o.Size = int(size)
	}
	return o, nil
}

func runBench(run func(context.Context, *client.Client, bench.Options) (bench.Result, error), minSize uint64) cli.ActionFunc {
	return connected(func(c *cli.Context, mq *client.Client) error {
		options, err := readBenchOptions(c, minSize)
		if err != nil {
			return err
		}
		account, err := credentials(c)
		if err != nil {
			return err
		}
		options.Signer = remoting.NewSigner(account)
		if options.TLS, err = tlsConfig(c); err != nil {
			return err
		}
		// The heap is tiny, so by default the collector would run all the time.
		debug.SetGCPercent(800)
		r, err := run(c.Context, mq, options)
		if c.Command.Name == "read" && (errors.Is(err, bench.ErrNoMessages) || errors.Is(err, client.ErrTopicNotFound)) {
			return &failure{err, explain(err).status, `Run "keelmq bench send" first, to fill the topic.`}
		} else if err != nil {
			return err
		}
		micros := func(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
		t := newTable("MESSAGES", "SECONDS", "MSG/S", "MIB/S", "P50", "P99", "MAX", "ERRORS")
		t.row(humanize.Comma(r.Messages), fmt.Sprintf("%.2f", r.Seconds), humanize.Comma(int64(r.MessagesPerSecond)),
			fmt.Sprintf("%.1f", r.MiBPerSecond), micros(r.P50Micros), micros(r.P99Micros), micros(r.MaxMicros), r.Errors)
		if err := show(c, r, t.String()); err != nil || r.Errors == 0 {
			return err
		}
		return fmt.Errorf("the broker refused %s, for example with: %s", plural(r.Errors, "request"), r.FirstError)
	})
}
