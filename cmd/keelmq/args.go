package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagsFirst moves flags to just after the command's name, the only place where
// urfave/cli reads them. Otherwise "send orders hi --tag a" would not set a tag.
func flagsFirst(app *cli.App, args []string) []string {
	path, rest := []string{args[0]}, args[1:]
	command := &cli.Command{Subcommands: app.Commands}
	var flags, operands []string
	for len(rest) > 0 {
		arg := rest[0]
		rest = rest[1:]
		switch {
		case arg == "--":
			operands, rest = append(operands, rest...), nil
		case len(arg) > 1 && arg[0] == '-':
			flags = append(flags, arg)
			if takesValue(slices.Concat(command.Flags, clientFlags()), strings.TrimLeft(arg, "-")) {
				if len(rest) == 0 {
					return append(path, flags...) // the library says that the value is missing
				}
				flags, rest = append(flags, rest[0]), rest[1:]
			}
		case len(operands) == 0 && command.Command(arg) != nil:
			path, command = append(path, arg), command.Command(arg)
		default:
			operands = append(operands, arg)
		}
	}
	switch {
	case len(command.Subcommands) > 0 && len(operands) > 0:
		return append(path, operands...) // help, or an unknown command
	case len(operands) == 0 || slices.Contains(flags, "--help") || slices.Contains(flags, "-h"):
		return append(path, flags...)
	}
	return slices.Concat(path, flags, []string{"--"}, operands)
}

func takesValue(flags []cli.Flag, name string) bool {
	for _, flag := range flags {
		if slices.Contains(flag.Names(), name) {
			described, ok := flag.(cli.DocGenerationFlag)
			return ok && described.TakesValue()
		}
	}
	return false
}

// handleMisuse gives every command the same short answer to a wrong command line.
func handleMisuse(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = onUsageError
		if len(command.Subcommands) == 0 {
			command.HideHelpCommand = true // a topic may be called "help"
		} else if command.Action == nil {
			command.Action = chooseCommand
		}
		handleMisuse(command.Subcommands)
	}
}

func onUsageError(c *cli.Context, err error, _ bool) error { return usage(c, "%v", err) }

func chooseCommand(c *cli.Context) error {
	if c.NArg() == 0 {
		return cli.ShowSubcommandHelp(c)
	}
	return usage(c, "unknown command %q", c.Args().First())
}

func usage(c *cli.Context, format string, args ...any) error {
	return &failure{
		error: fmt.Errorf(format, args...), status: exitUsage,
		hint: fmt.Sprintf("Run %q for the usage and an example.", c.Command.HelpName+" --help"),
	}
}

// wantArgs checks the number of a command's arguments.
func wantArgs(least, most int) cli.BeforeFunc {
	return func(c *cli.Context) error {
		switch {
		case c.NArg() < least:
			return usage(c, "missing %s", strings.Fields(c.Command.ArgsUsage)[c.NArg()])
		case c.NArg() > most:
			return usage(c, "unexpected argument %q", c.Args().Get(most))
		}
		return nil
	}
}

// atLeast checks the integer flags that were given.
func atLeast(c *cli.Context, least int, names ...string) error {
	for _, name := range names {
		if c.IsSet(name) && c.Int(name) < least {
			return usage(c, "--%s must be at least %d", name, least)
		}
	}
	return nil
}
