// Package datacmd holds the commands that work on data folders and backups.
package datacmd

import "github.com/urfave/cli/v2"

// Commands returns them.
func Commands() []*cli.Command { return nil }
