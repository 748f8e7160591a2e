// Command keelmq is the broker and its command-line client.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/cmd/keelmq/serve"
)

// version is set with -ldflags "-X main.version=...". Otherwise the module's is used.
var version string

func main() {
	app := newApp()
	if err := app.Run(flagsFirst(app, os.Args)); err != nil {
		os.Exit(report(os.Stderr, err))
	}
}

func newApp() *cli.App {
	app := &cli.App{
		Name:    "keelmq",
		Version: buildVersion(),
		Usage:   "a replicated message broker for RocketMQ clients",
		Description: `Example:
   keelmq cluster                # in one terminal
   keelmq send orders hello      # in another
   keelmq consume orders

Exit status: 0 done, 1 failed, 2 wrong usage, 3 cluster unavailable, 4 not found, 5 cluster degraded.`,
		Commands: slices.Concat([]*cli.Command{
			serve.Command(nil), serve.Cluster(), serve.Init(),
			statusCommand(), leaderCommand(), memberCommand(), topicCommand(), groupCommand(), userCommand(),
			sendCommand(), consumeCommand(), messageCommand(), dlqCommand(), pendingCommand(), benchCommand(),
		}, dataCommands(), []*cli.Command{completionCommand(), versionCommand()}),
		Action:                    chooseCommand,
		OnUsageError:              onUsageError,
		ExitErrHandler:            func(*cli.Context, error) {}, // main reports errors
		DisableSliceFlagSeparator: true,
	}
	for _, command := range app.Commands {
		serve.WithEnv(command)
	}
	handleMisuse(app.Commands)
	return app
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name:        "version",
		Usage:       "Print the version",
		Description: "Example:\n   keelmq version --json",
		Flags:       []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			v := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return show(c, v, fmt.Sprintf("keelmq %s (%s, %s)", v.Version, v.Go, v.Platform))
		},
	}
}
