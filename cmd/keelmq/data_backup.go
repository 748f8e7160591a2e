package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/datacmd"
	"github.com/keelmq/keelmq/cmd/keelmq/serve"
	"github.com/keelmq/keelmq/node"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/store"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Usage:     "Copy a running group into a folder",
		ArgsUsage: "FOLDER",
		Description: `The backup holds all that was acknowledged before the command began. Run it again on the same
folder to fetch only what is new, or to go on after an interruption.

Example:
   keelmq backup /mnt/backups/broker-a`,
		Flags:  clientFlags(&cli.StringFlag{Name: "broker", Usage: "the broker group's `NAME`, if there are several"}),
		Before: wantArgs(1, 1),
		Action: inGroup(backUp),
	}
}

func restoreCommand() *cli.Command {
	defaults := node.DefaultOptions()
	return &cli.Command{
		Name:      "restore",
		Usage:     "Make the first node of a new group from a backup",
		ArgsUsage: "BACKUP",
		Description: `Restore onto one node only, with the -c, or the --data, --id and --peers, that it will be started with.
Start the other members with empty folders: they are filled from it.

Example:
   keelmq restore /mnt/backups/broker-a -c n0/keelmq.conf`,
		Flags: []cli.Flag{
			serve.ConfigFlag(),
			&cli.StringFlag{Name: "data", Value: defaults.DataDir, Usage: "the node's data `FOLDER`, empty or new"},
			&cli.StringFlag{Name: "id", Value: defaults.ID, Usage: "the node's `NAME`"},
			&cli.StringFlag{Name: "peers", Usage: "the new group, as a `LIST` like serve's", DefaultText: "this node alone"},
			jsonFlag(),
		},
		Before: wantArgs(1, 1),
		Action: inFolder(restore),
	}
}

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name:      "recover",
		Usage:     "Bring a group back from one member's folder, when the majority is lost for good",
		ArgsUsage: "FOLDER",
		Description: `Says what may be lost, and asks before it changes the folder. Afterwards start that node as before,
and the others as before but with empty folders.

Example:
   keelmq recover /var/lib/keelmq`,
		Flags: []cli.Flag{
			serve.ConfigFlag(),
			&cli.StringFlag{Name: "peers", Usage: "the new group, as a `LIST` like serve's", DefaultText: "the old members"},
			&cli.BoolFlag{Name: "alone", Usage: "make a group of this node alone"},
			&cli.StringFlag{Name: "id", Usage: "the node's `NAME`, if the folder's identity is damaged"},
			yesFlag(), jsonFlag(),
		},
		Before: wantArgs(1, 1),
		Action: inFolder(recoverGroup),
	}
}

func backUp(c *cli.Context, mq *client.Client, broker string) error {
	progress, end := progressBar("copying")
	backup := datacmd.Backup{Cluster: mq, Broker: broker, FS: store.OS{}, Dir: c.Args().First(), Progress: progress}
	result, err := backup.Run(c.Context)
	switch end(); {
	case err != nil && c.Err() != nil:
		return &failure{errors.New("interrupted"), exitFailed, "An earlier backup in the folder is still good. Run the command again to go on."}
	case errors.Is(err, client.ErrUnsupported):
		return fmt.Errorf("%s is not a keelmq group: %w", broker, err)
	case err != nil:
		return err
	}
	return show(c, result, printable(fmt.Sprintf("%s holds %s up to entry %d; copied %s",
		backup.Dir, result.BrokerName, result.Last, humanize.IBytes(uint64(result.Copied)))))
}

// seatsFromFlags checks the name and --peers as serve will.
func seatsFromFlags(c *cli.Context, name string) (seats []raftlog.Seat, err error) {
	peers, err := serve.ParsePeers(c.String("peers"))
	if err != nil {
		return nil, usage(c, "--peers: %v", err)
	}
	if err := node.CheckMembers(name, peers); err != nil {
		return nil, usage(c, "%v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(peers)) {
		seats = append(seats, raftlog.Seat{Name: name, PeerAddr: peers[name]})
	}
	return seats, nil
}

func restore(c *cli.Context, backup *datacmd.Folder) error {
	if err := serve.ApplyConfig(c); err != nil {
		return err
	}
	dir, name := c.String("data"), c.String("id")
	seats, err := seatsFromFlags(c, name)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	progress, end := progressBar("restoring")
	report, err := backup.Restore(ctx, dir, name, seats, progress)
	if end(); err != nil {
		return err
	}
	m := backup.Manifest
	lines := append(describeFolder(backup, report), "", printable("Restored into "+dir+"."),
		printable(fmt.Sprintf("The backup is of --cluster-name %s --broker-name %s.", m.Cluster, m.BrokerName)))
	return show(c, report, strings.Join(append(lines, nextSteps(name, seats)...), "\n"))
}

func recoverGroup(c *cli.Context, folder *datacmd.Folder) error {
	if err := serve.ApplyConfig(c); err != nil {
		return err
	}
	if c.IsSet("peers") && c.Bool("alone") {
		return usage(c, "give --peers or --alone, not both")
	}
	progress, end := progressBar("verifying")
	plan, err := folder.PlanRecovery(c.Context, c.String("id"), progress)
	if end(); err != nil {
		return err
	}
	seats, err := seatsFromFlags(c, plan.Name)
	if err != nil {
		return err
	}
	if c.IsSet("peers") || c.Bool("alone") {
		plan.Seats = seats
	}
	lines := append(describeFolder(folder, plan.Report), "")
	for _, risk := range plan.Risks() {
		lines = append(lines, printable("- "+risk))
	}
	fmt.Fprintln(c.App.ErrWriter, strings.Join(lines, "\n")+"\n")
	if err := confirm(c, "this makes "+printable(plan.Name)+" the first member of a new group, and cannot be undone"); err != nil {
		return err
	}
	if err := plan.Run(); err != nil {
		return &failure{err, exitFailed, "Remove the cause, and run the command again."}
	}
	return show(c, plan, strings.Join(append([]string{"Recovered."}, nextSteps(plan.Name, plan.Seats)...), "\n"))
}

func nextSteps(name string, seats []raftlog.Seat) []string {
	var others []string
	for _, seat := range seats {
		if seat.Name != name {
			others = append(others, seat.Name)
		}
	}
	if len(others) == 0 {
		return []string{printable(fmt.Sprintf("Start %s with keelmq serve. It is a group of its own.", name))}
	}
	return []string{
		printable(fmt.Sprintf("Start %s with keelmq serve and the group's --peers. It serves at once.", name)),
		printable(fmt.Sprintf("Start %s the same way, with empty data folders. Until they have caught up, every message has one copy.", strings.Join(others, " and "))),
	}
}
