// Package serve holds the commands that run servers. The chaos harness builds
// its own node binary from the same command.
package serve

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/node"
)

// Command returns the serve command. adjust, if not nil, has the last word on the options.
func Command(adjust func(*node.Options)) *cli.Command {
	opts := node.DefaultOptions()
	var notes []string
	return &cli.Command{
		Name:  "serve",
		Usage: "Run one node",
		Description: `With no flags, a node alone on RocketMQ's usual ports. For a group, give each
member its own --id and the same --peers:

   keelmq serve --id n0 --peers n0=10.0.0.1:10912,n1=10.0.0.2:10912,n2=10.0.0.3:10912 \
      --broker-addr 10.0.0.1:10911 --namesrv-addr 10.0.0.1:9876

Or take a RocketMQ DLedger node's file. Flags override it:

   keelmq serve -c broker.conf --data /var/lib/keelmq

SIGTERM or Ctrl-C hands the leadership over and lets clients move; a second one stops at once.`,
		Flags: flags(&opts),
		Before: func(c *cli.Context) (err error) {
			if path := c.String("config"); path != "" {
				if notes, err = applyConf(c, path); err != nil {
					return fmt.Errorf("%s: %w", path, err)
				}
			}
			return nil
		},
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
			if err := cmp.Or(opts.Check(), checkNotRocketMQ(opts.DataDir)); err != nil {
				return err
			}
			if c.Bool("check") {
				printSettings(c, notes)
				return nil
			}
			for _, note := range notes {
				opts.Logger.Warn("from the configuration file", "note", note)
			}
			return run(opts)
		},
	}
}

// applyConf sets the flags that a broker.conf implies and that are not set already.
func applyConf(c *cli.Context, path string) (notes []string, err error) {
	conf, err := readBrokerConf(path)
	if err != nil {
		return nil, err
	}
	if c.IsSet("broker-addr") { // the file's port may not be listened on any more
		delete(conf.flags, "advertise")
	}
	for flag, value := range conf.flags {
		if !c.IsSet(flag) {
			if err := c.Set(flag, value); err != nil {
				return nil, fmt.Errorf("%q, for --%s: %w", value, flag, err)
			}
		}
	}
	return conf.notes, nil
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
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	n, err := node.Start(opts)
	if err != nil {
		return err
	}
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	go func() {
		if n.WaitReady(ctx) == nil {
			opts.Logger.Info("ready", "namesrv", n.NamesrvAddr(), "broker", n.BrokerAddr(), "http", n.HTTPAddr())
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

// gcPercent trades some memory for fewer collections: the live heap is small,
// and every message passes through it.
const gcPercent = 200
