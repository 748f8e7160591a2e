package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
)

func leaderCommand() *cli.Command {
	const example = "Example:\n   keelmq leader transfer --to n1"
	return &cli.Command{
		Name:        "leader",
		Usage:       "Move the leadership",
		Description: example,
		Subcommands: []*cli.Command{{
			Name:        "transfer",
			Usage:       "Hand the leadership to another member",
			Description: "Clients stay connected and see no error.\n\n" + example,
			Flags: clientFlags(
				&cli.StringFlag{Name: "to", Usage: "the new leader's `NAME`", DefaultText: "the most up-to-date member"},
				&cli.StringFlag{Name: "broker", Usage: "the broker group's `NAME`, if there are several"},
			),
			Before: wantArgs(0, 0),
			Action: inGroup(transferLeader),
		}},
	}
}

func transferLeader(c *cli.Context, mq *client.Client, broker string) error {
	leader, err := mq.TransferLeader(c.Context, broker, c.String("to"))
	if err != nil {
		return &failure{err, explain(err).status, `Run "keelmq status" to see the members and who leads now.`}
	}
	return show(c, struct {
		Broker string `json:"broker"`
		Leader string `json:"leader"`
	}{broker, leader}, printable(fmt.Sprintf("%s now leads %s", leader, broker)))
}
