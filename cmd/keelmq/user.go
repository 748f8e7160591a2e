package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
)

func userFlags(own ...cli.Flag) []cli.Flag {
	return clientFlags(append(own, &cli.StringFlag{Name: "broker", Usage: "only the broker group with this `NAME`, and not every one"})...)
}

func userCommand() *cli.Command {
	return &cli.Command{
		Name:        "user",
		Usage:       "Manage accounts and their rights",
		Description: "Once there is an account, every client must sign its requests.\n\nExample:\n   keelmq user add shop --pub orders",
		Subcommands: []*cli.Command{{
			Name:        "list",
			Usage:       "List the accounts",
			Description: "The built-in admin is not among them.\n\nExample:\n   keelmq user list",
			Flags:       userFlags(),
			Before:      wantArgs(0, 0),
			Action:      withAccounts(listUsers),
		}, {
			Name:        "describe",
			Usage:       "Show an account's rights",
			ArgsUsage:   "KEY",
			Description: "Example:\n   keelmq user describe shop",
			Flags:       userFlags(),
			Before:      wantArgs(1, 1),
			Action:      withAccounts(describeUser),
		}, {
			Name:      "add",
			Usage:     "Create an account",
			ArgsUsage: "KEY",
			Description: `Prints its new secret key, which cannot be shown again.

Example:
   keelmq user add billing --sub orders --in-group billing`,
			Flags:  userFlags(append(rightsFlags(), newSecretFlag())...),
			Before: wantArgs(1, 1),
			Action: withAccounts(addUser),
		}, {
			Name:      "update",
			Aliases:   []string{"grant"},
			Usage:     "Give or take rights, or change the role",
			ArgsUsage: "KEY",
			Description: `--clear applies first, then what is denied, then what is given. Open connections are affected at once.

Example:
   keelmq user update billing --pub invoices --deny-topic orders`,
			Flags:  userFlags(append(rightsFlags(), &cli.BoolFlag{Name: "clear", Usage: "start from no rights"})...),
			Before: wantArgs(1, 1),
			Action: withAccounts(updateUser),
		}, {
			Name:        "rotate",
			Usage:       "Replace an account's secret key",
			ArgsUsage:   "KEY",
			Description: "The old one stops working at once.\n\nExample:\n   keelmq user rotate billing",
			Flags:       userFlags(newSecretFlag(), yesFlag()),
			Before:      wantArgs(1, 1),
			Action:      withAccounts(rotateUser),
		}, {
			Name:        "delete",
			Usage:       "Delete an account",
			ArgsUsage:   "KEY",
			Description: "Example:\n   keelmq user delete billing",
			Flags:       userFlags(yesFlag()),
			Before:      wantArgs(1, 1),
			Action:      withAccounts(deleteUser),
		}, importUsersCommand()},
	}
}

// roster is one broker group's accounts.
type roster struct {
	broker   string
	accounts []client.Account
}

func (r roster) find(key string) (client.Account, bool) {
	i, found := slices.BinarySearchFunc(r.accounts, key, func(a client.Account, key string) int { return cmp.Compare(a.AccessKey, key) })
	if !found {
		return client.Account{}, false
	}
	return r.accounts[i], true
}

// withAccounts makes the action of a command on the broker group in --broker, or on every one that is keelmq.
func withAccounts(action func(*cli.Context, *client.Client, []roster) error) cli.ActionFunc {
	return connected(func(c *cli.Context, mq *client.Client) (err error) {
		brokers := []client.Broker{{Name: c.String("broker")}}
		if brokers[0].Name == "" {
			if brokers, err = mq.Brokers(c.Context); err != nil {
				return err
			}
		}
		var rosters []roster
		for _, broker := range brokers {
			accounts, err := mq.Accounts(c.Context, broker.Name)
			if err == nil {
				rosters = append(rosters, roster{broker.Name, accounts})
			} else if !errors.Is(err, client.ErrUnsupported) {
				return fmt.Errorf("%s: %w", broker.Name, err)
			}
		}
		if rosters == nil {
			return fmt.Errorf("accounts are %w", client.ErrUnsupported)
		}
		return action(c, mq, rosters)
	})
}

// having returns the rosters that have the account named on the command line.
func having(c *cli.Context, rosters []roster) ([]roster, error) {
	rosters = slices.DeleteFunc(slices.Clone(rosters), func(r roster) bool {
		_, found := r.find(c.Args().First())
		return !found
	})
	if len(rosters) == 0 {
		return nil, &failure{fmt.Errorf("no such account: %s", c.Args().First()), exitNotFound, `Run "keelmq user list" to see the accounts.`}
	}
	return rosters, nil
}

// inEach changes one broker group after another, and says how far it got.
func inEach(rosters []roster, change func(roster) error) error {
	var done []string
	for _, r := range rosters {
		if err := change(r); err != nil && done != nil {
			return fmt.Errorf("%s: %w\nthe change was made on %s, and on no other broker group", r.broker, err, strings.Join(done, ", "))
		} else if err != nil {
			return err
		}
		done = append(done, r.broker)
	}
	return nil
}

type userView struct {
	Broker string `json:"broker"`
	acl.Credentials
	Role   acl.Role   `json:"role"`
	Topics acl.Rights `json:"topics"`
	Groups acl.Rights `json:"groups"`
}

func viewUser(broker string, a client.Account) userView {
	v := userView{broker, acl.Credentials{AccessKey: a.AccessKey}, a.Role, acl.Rights{}, acl.Rights{}}
	maps.Copy(v.Topics, a.Topics)
	maps.Copy(v.Groups, a.Groups)
	return v
}

func usersTable(views []userView) string {
	summary := func(rights acl.Rights) string {
		const shown = 3
		var items []string
		for _, name := range slices.Sorted(maps.Keys(rights)) {
			items = append(items, name+"="+string(rights[name]))
		}
		if len(items) > shown+1 {
			items = append(items[:shown], fmt.Sprintf("and %d more", len(items)-shown))
		}
		return strings.Join(items, " ")
	}
	t := newTable("ACCESS KEY", "BROKER", "ROLE", "TOPICS", "GROUPS")
	for _, v := range views {
		t.row(v.AccessKey, v.Broker, v.Role, summary(v.Topics), summary(v.Groups))
	}
	return t.String()
}

func listUsers(c *cli.Context, _ *client.Client, rosters []roster) error {
	views := []userView{}
	for _, r := range rosters {
		for _, a := range r.accounts {
			views = append(views, viewUser(r.broker, a))
		}
	}
	slices.SortStableFunc(views, func(a, b userView) int { return cmp.Compare(a.AccessKey, b.AccessKey) })
	return show(c, views, usersTable(views))
}

func describeUser(c *cli.Context, _ *client.Client, rosters []roster) error {
	rosters, err := having(c, rosters)
	if err != nil {
		return err
	}
	var views []userView
	var texts []string
	for _, r := range rosters {
		a, _ := r.find(c.Args().First())
		text := fmt.Sprintf("%s on %s: %s", printable(a.AccessKey), printable(r.broker), a.Role)
		t := newTable("KIND", "NAME", "RIGHT")
		for i, rights := range []acl.Rights{a.Topics, a.Groups} {
			for _, name := range slices.Sorted(maps.Keys(rights)) {
				t.row([]string{"topic", "group"}[i], name, rights[name])
			}
		}
		if len(a.Topics)+len(a.Groups) > 0 {
			text += "\n" + t.String()
		}
		views, texts = append(views, viewUser(r.broker, a)), append(texts, text)
	}
	return show(c, views, strings.Join(texts, "\n\n"))
}

func deleteUser(c *cli.Context, mq *client.Client, rosters []roster) error {
	rosters, err := having(c, rosters)
	if err != nil {
		return err
	}
	key := c.Args().First()
	warning := fmt.Sprintf("deleting %s cuts off every client that uses it", printable(key))
	if slices.ContainsFunc(rosters, func(r roster) bool { return len(r.accounts) == 1 }) {
		warning += ", and it is the last account: nodes without --admin-key will serve anybody"
	}
	if err := confirm(c, warning); err != nil {
		return err
	}
	if err := inEach(rosters, func(r roster) error { return mq.DeleteAccount(c.Context, r.broker, key) }); err != nil {
		return err
	}
	return show(c, struct {
		Deleted string `json:"deleted"`
	}{key}, fmt.Sprintf("Deleted account %s.", printable(key)))
}
