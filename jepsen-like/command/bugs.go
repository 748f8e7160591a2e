package command

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/jepsen-like/bugs"
)

func (s Suite) bugsCommand() *cli.Command {
	return &cli.Command{
		Name:        "bugs",
		Usage:       "Build the server with one known bug at a time, and show that each is caught",
		Description: "Run it in a clone of the repository, with Go installed. It changes no source file.",
		ArgsUsage:   "[BUG...]",
		Flags:       sharedFlags(),
		Action:      s.huntBugs,
	}
}

func (s Suite) huntBugs(c *cli.Context) error {
	chosen := slices.Clone(s.Bugs)
	for _, name := range c.Args().Slice() {
		if !slices.ContainsFunc(chosen, func(b bugs.Bug) bool { return b.Name == name }) {
			return fmt.Errorf("no bug is called %q: see %s list", name, s.Name)
		}
	}
	chosen = slices.DeleteFunc(chosen, func(b bugs.Bug) bool { return c.Args().Present() && !slices.Contains(c.Args().Slice(), b.Name) })
	out, err := outDir(c)
	if err != nil {
		return err
	}
	var missed atomic.Int32
	err = inParallel(c, len(chosen), func(ctx context.Context, i int) error {
		bug := chosen[i]
		findings, caught, err := bug.Hunt(ctx, filepath.Join(out, bug.Name), s.Workloads)
		if err != nil {
			return fmt.Errorf("%s: %w", bug.Name, err)
		}
		word := "caught"
		if !caught {
			word = "MISSED"
			missed.Add(1)
		}
		fmt.Printf("%s %s %s\n", word, bug.Name, findings)
		return nil
	})
	if err != nil {
		return err
	}
	if missed.Load() > 0 {
		fmt.Printf("FAIL: %d of %d seeded bugs were missed\n", missed.Load(), len(chosen))
		return errVerdict
	}
	fmt.Printf("PASS: %d of %d seeded bugs were caught\n", len(chosen), len(chosen))
	return nil
}
