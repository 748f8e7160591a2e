// Package serve holds the commands that run servers. The chaos harness builds
// its own node binary from the same command.
package serve

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/node"
)

// Command returns the serve command. adjust, if not nil, has the last word on the options.
func Command(adjust func(*node.Options)) *cli.Command {
	opts := node.DefaultOptions()
	var conf configuration
	return &cli.Command{
		Name:  "serve",
		Usage: "Run one node",
		Description: `With no flags, a node alone on loopback, on RocketMQ's usual ports. On a network
it needs credentials: "keelmq init" makes them, with a file for each member.

   keelmq serve -c keelmq-config/n0/keelmq.conf

A RocketMQ DLedger node's file can follow that one. Flags override both:

   keelmq serve -c keelmq-config/n0/keelmq.conf -c broker.conf --data /var/lib/keelmq

SIGTERM or Ctrl-C hands the leadership over and lets clients move; a second one stops at once.`,
		Flags:  conf.locating(flags(&opts)),
		Before: conf.apply,
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return fmt.Errorf("serve takes only flags, not %q", c.Args().First())
			}
			level := hclog.LevelFromString(c.String("log-level"))
			if level == hclog.NoLevel {
				return fmt.Errorf("--log-level: %q is not debug, info, warn or error", c.String("log-level"))
			}
			opts.Logger = hclog.New(&hclog.LoggerOptions{Name: opts.ID, Level: level, Output: os.Stderr, JSONFormat: c.Bool("log-json")})
			if adjust != nil {
				adjust(&opts)
			}
			if err := cmp.Or(conf.check(&opts), conf.locate(opts.Check()), checkNotRocketMQ(opts.DataDir)); err != nil {
				return err
			}
			if c.Bool("check") {
				printSettings(c, conf.notes)
				return nil
			}
			for _, note := range conf.notes {
				opts.Logger.Warn("from the configuration file", "note", note)
			}
			if err := memory.LearnLimit(); err != nil {
				opts.Logger.Warn("cannot learn the memory limit: set GOMEMLIMIT if there is one", "error", err)
			}
			return run(opts)
		},
	}
}

func printSettings(c *cli.Context, notes []string) {
	for _, flag := range c.Command.Flags {
		if name := flag.Names()[0]; c.IsSet(name) && name != "check" && name != "config" {
			fmt.Fprintf(c.App.Writer, "--%s=%q\n", name, fmt.Sprint(c.Value(name)))
		}
	}
	for _, note := range notes {
		fmt.Fprintln(c.App.Writer, "Note:", note)
	}
}

func run(opts node.Options) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	tuneRuntime()
	n, err := node.Start(opts)
	if err != nil {
		return err
	}
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	go func() {
		if n.WaitReady(ctx) == nil {
			opts.Logger.Info("ready", "namesrv", n.NamesrvAddr(), "broker", n.BrokerAddr(), "vip", cmp.Or(n.VIPAddr(), node.VIPOff),
				"grpc", cmp.Or(n.GRPCAddr(), node.GRPCOff), "http", n.HTTPAddr())
		}
	}()

	stopped, failed := make(chan error, 1), n.Done()
	for stopping := false; ; {
		select {
		case <-signals:
			if stopping {
				hurry()
				continue
			}
			stopping = true
			opts.Logger.Info("stopping")
			go func() { stopped <- n.Shutdown(ctx) }()
		case <-failed:
			// Closing would wait for a disk that may hang, and a restart recovers anyway.
			if err := n.Err(); err != nil {
				return fmt.Errorf("the node stopped itself: %w", err)
			}
			failed = nil
		case err := <-stopped:
			return err
		}
	}
}
