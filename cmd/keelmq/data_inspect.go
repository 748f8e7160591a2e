package main

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/cmd/keelmq/datacmd"
)

// dataCommands are those for data folders and backups.
func dataCommands() []*cli.Command {
	return []*cli.Command{verifyCommand(), dumpCommand(), backupCommand(), restoreCommand(), recoverCommand()}
}

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "Check a stopped node's data folder, or a backup",
		ArgsUsage: "FOLDER",
		Description: `Reads every byte and changes nothing. The exit status is 1 if a file is damaged or missing.

Example:
   keelmq verify ./keelmq-data`,
		Flags:  []cli.Flag{jsonFlag()},
		Before: wantArgs(1, 1),
		Action: inFolder(verifyFolder),
	}
}

func dumpCommand() *cli.Command {
	return &cli.Command{
		Name:      "dump",
		Usage:     "Print the log of a stopped node's data folder, or of a backup",
		ArgsUsage: "FOLDER",
		Description: `Prints a line for each command: entry, term, position, what it does. A ? marks an entry that the
folder does not know to be committed. It changes nothing, and stops at damage: --from gets past that.

Example:
   keelmq dump ./keelmq-data --topic orders --bodies`,
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "from", Usage: "start at this `ENTRY`", DefaultText: "the oldest"},
			&cli.IntFlag{Name: "to", Usage: "end with this `ENTRY`", DefaultText: "the newest"},
			&cli.StringFlag{Name: "topic", Usage: "print only the messages of this `TOPIC`"},
			&cli.BoolFlag{Name: "bodies", Usage: "print the bodies too, as they are stored"},
			&cli.BoolFlag{Name: "state", Usage: "print instead, as JSON, the topics, groups and offsets at the end of the log"},
			jsonFlag(),
		},
		Before: wantArgs(1, 1),
		Action: inFolder(dumpFolder),
	}
}

// inFolder makes the action of a command whose argument is a folder to read.
func inFolder(action func(*cli.Context, *datacmd.Folder) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		folder, err := datacmd.Open(c.Args().First())
		if err != nil {
			return err
		}
		defer folder.Close()
		return action(c, folder)
	}
}

// progressBar draws on standard error if that is a terminal. Call end before printing.
func progressBar(label string) (progress datacmd.Progress, end func()) {
	var bar *progressbar.ProgressBar
	end = func() {
		if bar != nil {
			_ = bar.Clear() // a terminal that fails needs no bar
		}
	}
	if !isTerminal(os.Stderr) {
		return func(int64, int64) {}, end
	}
	return func(done, total int64) {
		if total <= 0 {
			return
		}
		if bar == nil || bar.GetMax64() != total {
			end()
			bar = progressbar.NewOptions64(total, progressbar.OptionSetDescription(label), progressbar.OptionSetWriter(os.Stderr),
				progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
				progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))
		}
		_ = bar.Set64(min(done, total))
	}, end
}

func verifyFolder(c *cli.Context, folder *datacmd.Folder) error {
	progress, end := progressBar("verifying")
	report, err := folder.Verify(c.Context, progress)
	if end(); err != nil {
		return err
	}
	lines := describeFolder(folder, report)
	for _, path := range report.Kept {
		lines = append(lines, printable("Cut off:  "+path+": it followed the last whole entry, and may hold messages"))
	}
	for _, fault := range report.Faults {
		lines = append(lines, printable("Damaged:  "+fault.Path+": "+fault.Detail))
	}
	if len(report.Faults) == 0 {
		lines = append(lines, "No damage.")
	}
	if err := show(c, report, strings.Join(lines, "\n")); err != nil || len(report.Faults) == 0 {
		return err
	}
	hint := "Start the node: it repairs its log from its peers. If it cannot, empty the folder or restore a backup."
	if folder.Manifest != nil {
		hint = "Back up into a new folder."
	}
	return &failure{fmt.Errorf("damage in %s", plural(len(report.Faults), "file")), exitFailed, hint}
}

func describeFolder(folder *datacmd.Folder, r *datacmd.Report) []string {
	owner := fmt.Sprintf("member %s of group %s", cell(folder.Owner.Name), cell(folder.Owner.Group))
	if m := folder.Manifest; m != nil {
		owner = fmt.Sprintf("backup of %s (group %s), taken %s", m.BrokerName, m.Group, formatTime(m.Time.Local()))
	}
	return []string{
		printable("Folder:   " + folder.Dir + ", " + owner),
		fmt.Sprintf("Log:      entries %d to %d, term %d, last write %s", r.First, r.Last, r.Term, cell(formatTime(r.Time))),
		fmt.Sprintf("Holds:    %s in %s; %s, %s", plural(r.Messages, "message"), plural(r.Topics, "topic"),
			plural(r.Files, "file"), humanize.IBytes(uint64(r.Bytes))),
	}
}

func dumpFolder(c *cli.Context, folder *datacmd.Folder) error {
	if err := atLeast(c, 1, "from", "to"); err != nil {
		return err
	}
	if c.IsSet("to") && c.Int("to") < c.Int("from") {
		return usage(c, "--to is below --from")
	}
	selection := datacmd.Selection{From: uint64(c.Int("from")), To: uint64(c.Int("to")), Topic: c.String("topic"), Bodies: c.Bool("bodies")}
	if c.Bool("state") {
		if selection != (datacmd.Selection{}) {
			return usage(c, "--state goes with none of --from, --to, --topic and --bodies")
		}
		state, err := folder.State()
		if err != nil {
			return err
		}
		return printJSON(c.App.Writer, state)
	}
	out, asJSON := bufio.NewWriter(c.App.Writer), c.Bool("json")
	err := folder.Dump(c.Context, selection, func(line *datacmd.Line) error {
		if asJSON {
			return printJSON(out, line)
		}
		_, err := fmt.Fprintln(out, formatLine(line))
		return err
	})
	return errors.Join(err, out.Flush())
}

func formatLine(line *datacmd.Line) string {
	mark := "?"
	if line.Committed {
		mark = ""
	}
	words := []string{fmt.Sprintf("%d%s t%d @%d %s", line.Index, mark, line.Term, line.Position, line.Command)}
	if line.Outcome != "" {
		words = append(words, "("+line.Outcome+")")
	}
	if m := line.Message; m != nil {
		place := fmt.Sprintf("%s/%d", printable(m.Topic), m.Queue)
		if m.Offset != nil {
			place += fmt.Sprintf("/%d", *m.Offset)
		}
		words = append(words, place, formatTime(m.Stored), fmt.Sprintf("%dB", m.Size))
		for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
			words = append(words, fmt.Sprintf("%s=%q", printable(name), m.Properties[name]))
		}
		if m.Body != nil {
			words = append(words, fmt.Sprintf("%q", m.Body))
		}
	}
	if line.Fields != nil {
		words = append(words, printable(string(line.Fields)))
	}
	return strings.Join(words, " ")
}
