package main

import (
	"fmt"

	"github.com/urfave/cli/v2"
)

// bashCompletion asks "completion words". The library's own way runs the half-typed
// command line with one more flag, and after a "--" that really runs the command.
const bashCompletion = `_keelmq() {
  local choices=$("${COMP_WORDS[0]}" completion words -- "${COMP_WORDS[@]:1:$((COMP_CWORD - 1))}")
  COMPREPLY=($(compgen -W "$choices" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _keelmq keelmq
`

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "Print the script that completes commands and flags", ArgsUsage: "bash|zsh|fish",
		Description: "Example:\n   keelmq completion bash > ~/.local/share/bash-completion/completions/keelmq",
		Before:      wantArgs(1, 1<<10),
		Action: func(c *cli.Context) (err error) {
			script := bashCompletion
			switch c.Args().First() {
			case "bash":
			case "zsh":
				script = "autoload -U +X bashcompinit && bashcompinit\n" + bashCompletion
			case "fish":
				script, err = c.App.ToFishCompletion()
			case "words":
				script = completions(c.App, c.Args().Tail())
			default:
				return usage(c, "there is no completion for %q", c.Args().First())
			}
			fmt.Fprint(c.App.Writer, script)
			return err
		},
	}
}

// completions lists what may follow the words typed so far.
func completions(app *cli.App, args []string) (words string) {
	command := &cli.Command{Subcommands: app.Commands}
	for _, word := range args {
		if sub := command.Command(word); sub != nil {
			command = sub
		}
	}
	for _, sub := range command.VisibleCommands() {
		words += sub.Name + "\n"
	}
	for _, flag := range command.VisibleFlags() {
		words += "--" + flag.Names()[0] + "\n"
	}
	return words
}
