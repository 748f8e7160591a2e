package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/plainacl"
)

func importUsersCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "Take the accounts in a RocketMQ plain_acl.yml",
		ArgsUsage: "FILE",
		Description: `Stores all of them or none. Accounts that are not in the file stay.
IP white lists are not honoured.

Example:
   keelmq user import plain_acl.yml --dry-run`,
		Flags:  userFlags(yesFlag(), &cli.BoolFlag{Name: "dry-run", Usage: "only show what the file holds, which needs no cluster"}),
		Before: wantArgs(1, 1),
		Action: importUsers,
	}
}

func readPlainACL(path string) (plainacl.File, error) {
	src, err := os.Open(path)
	if err != nil {
		return plainacl.File{}, &failure{err, exitUsage, ""}
	}
	defer src.Close()
	file, err := plainacl.Read(src)
	if err != nil {
		return file, &failure{errors.New(path + ": " + strings.ReplaceAll(err.Error(), "\n", "\n"+path+": ")), exitUsage, "Nothing was imported."}
	}
	return file, nil
}

func importUsers(c *cli.Context) error {
	file, err := readPlainACL(c.Args().First())
	if err != nil {
		return err
	}
	for _, note := range file.Notes {
		fmt.Fprintf(c.App.ErrWriter, "keelmq: %s: %s\n", printable(c.Args().First()), note)
	}
	var views []userView
	add := func(broker string) {
		for _, a := range file.Accounts {
			views = append(views, viewUser(broker, a))
		}
	}
	if c.Bool("dry-run") {
		add("")
		return show(c, views, usersTable(views))
	}
	return withAccounts(func(c *cli.Context, mq *client.Client, rosters []roster) error {
		batches, replaced := map[string][]client.Account{}, []string{}
		for _, r := range rosters {
			for _, a := range file.Accounts {
				if old, exists := r.find(a.AccessKey); exists {
					a.Version, replaced = old.Version, append(replaced, printable(a.AccessKey))
				}
				batches[r.broker] = append(batches[r.broker], a)
			}
			add(r.broker)
		}
		if slices.Sort(replaced); len(replaced) > 0 {
			if err := confirm(c, "this replaces the secret key and the rights of "+strings.Join(slices.Compact(replaced), ", ")); err != nil {
				return err
			}
		}
		if err := inEach(rosters, func(r roster) error { return mq.PutAccounts(c.Context, r.broker, batches[r.broker]...) }); err != nil {
			return err
		}
		return show(c, views, usersTable(views))
	})(c)
}
