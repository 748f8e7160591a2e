package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

// steersTerminal reports whether r could move the cursor or reorder what is shown.
func steersTerminal(r rune) bool {
	return unicode.IsControl(r) && r != '\t' || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable returns plain text as it is, and anything else quoted with escapes.
func printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, steersTerminal) {
		return s
	}
	return strconv.QuoteToGraphic(s)
}

// printJSON writes one line. It also escapes the controls that JSON allows raw.
func printJSON[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	out := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if steersTerminal(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	_, err = w.Write(append(out, '\n'))
	return err
}

// show prints value for --json, and text otherwise.
func show[T any](c *cli.Context, value T, text string) error {
	if c.Bool("json") {
		return printJSON(c.App.Writer, value)
	}
	_, err := fmt.Fprintln(c.App.Writer, text)
	return err
}

type table struct {
	text    strings.Builder
	columns *tabwriter.Writer
}

func newTable(headings ...any) *table {
	t := new(table)
	t.columns = tabwriter.NewWriter(&t.text, 0, 0, 2, ' ', 0)
	t.row(headings...)
	return t
}

func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, value := range cells {
		texts[i] = cell(fmt.Sprint(value))
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

func cell(s string) string {
	switch {
	case s == "":
		return "-"
	case strings.Contains(s, "\t"):
		return strconv.QuoteToGraphic(s)
	}
	return printable(s)
}

func (t *table) String() string {
	t.columns.Flush()
	return strings.TrimSuffix(t.text.String(), "\n")
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format("2006-01-02T15:04:05.000Z07:00")
}

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask for confirmation"}
}

// confirm asks before something is destroyed.
func confirm(c *cli.Context, warning string) error {
	if c.Bool("yes") {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return &failure{errors.New(warning), exitUsage, "Nothing was changed. Add --yes to go ahead."}
	}
	fmt.Fprintf(c.App.ErrWriter, "keelmq: %s. Go ahead? [y/N] ", warning)
	return interruptible(c.Context, func() error {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	})
}

// interruptible runs f, which reads standard input, but returns as soon as ctx ends.
func interruptible(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
