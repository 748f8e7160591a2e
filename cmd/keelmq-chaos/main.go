// Command keelmq-chaos runs keelmq under faults and checks its promises. See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/internal/serve"
	"github.com/keelmq/keelmq/jepsen-like/bugs"
	"github.com/keelmq/keelmq/jepsen-like/machine"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/workload"
	"github.com/keelmq/keelmq/node"
)

// errVerdict is a bad verdict, which has been printed.
var errVerdict = errors.New("failed")

func main() {
	app := &cli.App{
		Name:        "keelmq-chaos",
		Usage:       "run keelmq under faults, and check its promises",
		Description: "Exit status: 0 no anomaly, 1 an anomaly, 2 the harness could not run.",
		Flags:       runFlags(),
		Action:      runSeeds,
		Commands: []*cli.Command{
			{Name: "list", Usage: "List the faults, workloads and seeded bugs", Action: list},
			bugsCommand(),
			serveCommand(),
		},
		HideHelpCommand: true,
		ExitErrHandler:  func(*cli.Context, error) {}, // reported below
	}
	switch err := app.RunContext(context.Background(), os.Args); {
	case errors.Is(err, errVerdict):
		os.Exit(1)
	case err != nil:
		fmt.Fprintln(os.Stderr, "keelmq-chaos:", err)
		os.Exit(2)
	}
}

// serveCommand is keelmq's own, on a disk and a clock that the harness controls.
func serveCommand() *cli.Command {
	command := serve.Command(func(opts *node.Options) {
		shared := os.Getenv(machine.EnvName)
		if shared == "" {
			log.Fatal("only the harness runs this command: use keelmq serve")
		}
		var err error
		if opts.FS, opts.Clock, err = machine.Machine(shared).Boot(); err != nil {
			log.Panic(err)
		}
	})
	command.Hidden = true
	return command
}

func list(c *cli.Context) error {
	var families []string
	names := map[string][]string{}
	add := func(family, name string) {
		if names[family] == nil {
			families = append(families, family)
		}
		names[family] = append(names[family], name)
	}
	for _, f := range nemesis.Catalog() {
		add(f.Family+" faults", f.Name)
	}
	for _, w := range workload.Catalog() {
		add("workloads", w.Name)
	}
	for _, b := range bugs.Catalog() {
		add("bugs", b.Name)
	}
	for _, family := range families {
		fmt.Fprintf(c.App.Writer, "%s: %s\n", family, strings.Join(names[family], " "))
	}
	return nil
}
