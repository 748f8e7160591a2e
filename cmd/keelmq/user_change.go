package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
)

// rightsFlags has no --topic or --group: KEELMQ_GROUP, set for another command, would give a right.
func rightsFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "role", Usage: "the `ROLE`: user; monitor, who also sees all settings and figures; or admin"},
		&cli.StringSliceFlag{Name: "pub", Usage: "let it send to this `TOPIC`; * is every topic that is not named"},
		&cli.StringSliceFlag{Name: "sub", Usage: "let it read this `TOPIC`, or *"},
		&cli.StringSliceFlag{Name: "in-group", Usage: "let it consume as this `GROUP`, or *"},
		&cli.StringSliceFlag{Name: "deny-topic", Usage: "give it no right to this `TOPIC`, whatever * has"},
		&cli.StringSliceFlag{Name: "deny-group", Usage: "give it no right to this `GROUP`, whatever * has"},
	}
}

func newSecretFlag() cli.Flag {
	return &cli.StringFlag{Name: "new-secret-file", Usage: "take the secret key from this `FILE`, and do not make one up"}
}

// withRights returns a as the flags change it.
func withRights(c *cli.Context, a client.Account) client.Account {
	if c.IsSet("role") {
		a.Role = acl.Role(c.String("role"))
	}
	topics, groups := acl.Rights{}, acl.Rights{}
	if !c.Bool("clear") && a.Role != acl.Admin {
		maps.Copy(topics, a.Topics)
		maps.Copy(groups, a.Groups)
	}
	for _, name := range c.StringSlice("deny-topic") {
		topics[name] = acl.Deny
	}
	for _, name := range c.StringSlice("deny-group") {
		groups[name] = acl.Deny
	}
	for _, name := range c.StringSlice("in-group") {
		groups[name] = acl.Sub
	}
	// * goes first, since a topic that is named for the first time starts from its right.
	for _, others := range []bool{true, false} {
		for flag, right := range map[string]acl.Right{"pub": acl.Pub, "sub": acl.Sub} {
			for _, name := range c.StringSlice(flag) {
				if others == (name == acl.Others) {
					topics.Give(name, right)
				}
			}
		}
	}
	a.Topics, a.Groups = topics, groups
	return a
}

func newSecret(c *cli.Context) (acl.Secret, error) {
	path := c.String("new-secret-file")
	if path == "" {
		return acl.NewSecret(), nil
	}
	secret, err := acl.ReadSecret(path)
	if err != nil {
		return "", usage(c, "--new-secret-file: %v", err)
	}
	return secret, nil
}

// putUser stores what change makes of the account on each broker group, and shows
// it, with the secret if that was made up here.
func putUser(c *cli.Context, mq *client.Client, rosters []roster, change func(client.Account) client.Account) error {
	var views []userView
	var secret acl.Secret
	err := inEach(rosters, func(r roster) error {
		a, _ := r.find(c.Args().First())
		a = change(a)
		if err := mq.PutAccounts(c.Context, r.broker, a); err != nil {
			return err
		}
		v := viewUser(r.broker, a)
		if c.String("new-secret-file") == "" {
			secret, v.SecretKey = a.SecretKey, a.SecretKey
		}
		views = append(views, v)
		return nil
	})
	if views == nil {
		return err
	}
	text := usersTable(views)
	if secret != "" {
		text += "\n\nSecret key, shown only now: " + string(secret)
	}
	if showErr := show(c, views, text); err == nil {
		err = showErr
	}
	return err
}

func addUser(c *cli.Context, mq *client.Client, rosters []roster) error {
	key := c.Args().First()
	secret, err := newSecret(c)
	if err != nil {
		return err
	}
	if existing, _ := having(c, rosters); existing != nil { // the only error is that there is none
		return &failure{
			fmt.Errorf("account %s exists on %s", key, existing[0].broker), exitFailed,
			`Run "keelmq user update" to change it, or name another broker group with --broker.`,
		}
	}
	return putUser(c, mq, rosters, func(client.Account) client.Account {
		return withRights(c, client.Account{AccessKey: key, SecretKey: secret, Role: acl.User})
	})
}

func updateUser(c *cli.Context, mq *client.Client, rosters []roster) error {
	if !c.Bool("clear") && !slices.ContainsFunc(rightsFlags(), func(f cli.Flag) bool { return c.IsSet(f.Names()[0]) }) {
		return usage(c, "nothing to change: give --role, --clear, or a right")
	}
	rosters, err := having(c, rosters)
	if err != nil {
		return err
	}
	return putUser(c, mq, rosters, func(a client.Account) client.Account { return withRights(c, a) })
}

func rotateUser(c *cli.Context, mq *client.Client, rosters []roster) error {
	rosters, err := having(c, rosters)
	if err != nil {
		return err
	}
	secret, err := newSecret(c)
	if err != nil {
		return err
	}
	if err := confirm(c, fmt.Sprintf("every client that has the present secret key of %s will be refused", printable(c.Args().First()))); err != nil {
		return err
	}
	return putUser(c, mq, rosters, func(a client.Account) client.Account {
		a.SecretKey = secret
		return a
	})
}
