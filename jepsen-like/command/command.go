// Package command is the command line of the chaos harness. Programs differ only in their Suite.
package command

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/cmd/keelmq/serve"
	chaos "github.com/keelmq/keelmq/jepsen-like"
	"github.com/keelmq/keelmq/jepsen-like/bugs"
	"github.com/keelmq/keelmq/jepsen-like/machine"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/workload"
	"github.com/keelmq/keelmq/node"
)

// errVerdict is a bad verdict, which has been printed.
var errVerdict = errors.New("failed")

// Suite is what a program can run.
type Suite struct {
	Name, Usage string
	// Profile returns the run that a seed stands for.
	Profile   func(seed uint64) chaos.Config
	Workloads []workload.Workload
	Bugs      []bugs.Bug
}

// Main runs the command line, and exits unless all went well.
func (s Suite) Main() {
	app := &cli.App{
		Name:        s.Name,
		Usage:       s.Usage,
		Description: "Exit status: 0 no anomaly, 1 an anomaly, 2 the harness could not run.",
		Flags:       runFlags(),
		Action:      s.runSeeds,
		Commands: []*cli.Command{
			{Name: "list", Usage: "List the faults, workloads and seeded bugs", Action: s.list},
			s.bugsCommand(),
			serveCommand(),
		},
		HideHelpCommand: true,
		ExitErrHandler:  func(*cli.Context, error) {}, // reported below
	}
	switch err := app.RunContext(context.Background(), os.Args); {
	case errors.Is(err, errVerdict):
		os.Exit(1)
	case err != nil:
		fmt.Fprintln(os.Stderr, s.Name+":", err)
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

func (s Suite) list(c *cli.Context) error {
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
	for _, w := range s.Workloads {
		add("workloads", w.Name)
	}
	for _, b := range s.Bugs {
		add("bugs", b.Name)
	}
	for _, family := range families {
		fmt.Fprintf(c.App.Writer, "%s: %s\n", family, strings.Join(names[family], " "))
	}
	return nil
}
