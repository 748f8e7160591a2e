package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
)

func memberCommand() *cli.Command {
	flags := func(own ...cli.Flag) []cli.Flag {
		return clientFlags(append(own, &cli.StringFlag{Name: "broker", Usage: "the broker group's `NAME`, if there are several"})...)
	}
	return &cli.Command{
		Name:        "member",
		Usage:       "List, add and remove a group's nodes",
		Description: "Example:\n   keelmq member list",
		Subcommands: []*cli.Command{{
			Name:        "list",
			Usage:       "List the members",
			Description: "Example:\n   keelmq member list",
			Flags:       flags(),
			Before:      wantArgs(0, 0),
			Action:      inGroup(listMembers),
		}, {
			Name:      "add",
			Usage:     "Take a running node in, or change a member's address",
			ArgsUsage: "NAME=HOST:PORT",
			Description: `Start the node first, with an empty folder and with the group's members and itself in --peers.
The command returns once it has caught up and has its vote; that also happens if you stop waiting.

Example:
   keelmq member add n3=10.0.0.4:10912`,
			Flags:  flags(&cli.BoolFlag{Name: "non-voting", Usage: "keep it as a replica that never votes or leads"}),
			Before: wantArgs(1, 1),
			Action: inGroup(addMember),
		}, {
			Name:        "remove",
			Usage:       "Take a node out",
			ArgsUsage:   "NAME",
			Description: "It is refused if the rest would have no majority that is up. Stop the node afterwards.\n\nExample:\n   keelmq member remove n3",
			Flags:       flags(yesFlag()),
			Before:      wantArgs(1, 1),
			Action:      inGroup(removeMember),
		}},
	}
}

// inGroup makes the action of a command on the broker group in --broker, or on the only one.
func inGroup(action func(c *cli.Context, mq *client.Client, broker string) error) cli.ActionFunc {
	return connected(func(c *cli.Context, mq *client.Client) error {
		if broker := c.String("broker"); broker != "" {
			return action(c, mq, broker)
		}
		brokers, err := mq.Brokers(c.Context)
		if err != nil {
			return err
		}
		if len(brokers) != 1 {
			return usage(c, "there are %d broker groups: name one with --broker", len(brokers))
		}
		return action(c, mq, brokers[0].Name)
	})
}

func listMembers(c *cli.Context, mq *client.Client, broker string) error {
	members, err := mq.Members(c.Context, broker)
	if err != nil {
		return err
	}
	t := newTable("NODE", "VOTE", "PHASE", "LAG", "PEER", "BROKER")
	for _, m := range members {
		vote, phase := "yes", m.Phase
		if m.NonVoting {
			vote = "never"
		} else if !m.Voter {
			vote = "not yet"
		}
		if phase == "" {
			phase = "leader"
		}
		t.row(m.Name, vote, phase, m.Lag, m.PeerAddr, m.BrokerAddr)
	}
	return show(c, members, t.String())
}

func addMember(c *cli.Context, mq *client.Client, broker string) error {
	name, addr, ok := strings.Cut(c.Args().First(), "=")
	if !ok {
		return usage(c, "give the node as NAME=HOST:PORT, as in --peers")
	}
	if err := mq.AddMember(c.Context, broker, client.NewMember{Name: name, PeerAddr: addr, NonVoting: c.Bool("non-voting")}); err != nil {
		return err
	}
	for waited := 0; !c.Bool("non-voting"); waited++ {
		members, err := mq.Members(c.Context, broker)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(members, func(m client.Member) bool { return m.Name == name && !m.Voter })
		if i < 0 {
			break
		}
		if waited%50 == 10 {
			fmt.Fprintf(c.App.ErrWriter, "%s is catching up: %s, %d entries behind\n", printable(name), members[i].Phase, members[i].Lag)
		}
		time.Sleep(100 * time.Millisecond)
	}
	return listMembers(c, mq, broker)
}

func removeMember(c *cli.Context, mq *client.Client, broker string) error {
	name := c.Args().First()
	if err := confirm(c, fmt.Sprintf("This takes %s out of %s, which then keeps one copy less of every message.", printable(name), printable(broker))); err != nil {
		return err
	}
	if err := mq.RemoveMember(c.Context, broker, name); err != nil {
		return err
	}
	return listMembers(c, mq, broker)
}
