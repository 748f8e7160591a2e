package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
)

func sendCommand() *cli.Command {
	return &cli.Command{
		Name:      "send",
		Usage:     "Send a message, or each line of standard input",
		ArgsUsage: "TOPIC [BODY]",
		Description: `Creates the topic if the broker allows it. Blank lines are skipped. Messages are
spread over the topic's queues, so only those with one --order-key keep their order.

Example:
   keelmq send orders '{"id": 7}' --tag paid --key order-7
   keelmq send orders --order-key import < orders.txt`,
		Flags: clientFlags(
			&cli.StringFlag{Name: "tag", Usage: "the `TAG` that consumers filter on"},
			&cli.StringSliceFlag{Name: "key", Aliases: []string{"k"}, Usage: "a `KEY` to look the message up by"},
			&cli.StringFlag{Name: "order-key", Usage: "messages with one `KEY` go to one queue, in order"},
			&cli.StringSliceFlag{Name: "property", Aliases: []string{"p"}, Usage: "a property, as `NAME=VALUE`", KeepSpace: true},
			&cli.StringFlag{Name: "delay", Usage: "deliver after this `DURATION`, such as 30s or 1d"},
		),
		Before: wantArgs(1, 2),
		Action: connected(send),
	}
}

type receiptView struct {
	Line int    `json:"line,omitempty"`
	ID   string `json:"id"`
	client.Queue
	Offset   int64  `json:"offset"`
	OffsetID string `json:"offsetId"`
}

func viewReceipt(line int, r client.Receipt) receiptView {
	return receiptView{line, r.ID, r.Queue, r.Offset, r.OffsetID}
}

func send(c *cli.Context, mq *client.Client) error {
	delay, ok := inspect.ParseDuration(cmp.Or(c.String("delay"), "0"))
	if !ok {
		return usage(c, "--delay %q is not a duration such as 30s, 2h or 1d", c.String("delay"))
	}
	m := client.Message{
		Topic: c.Args().First(), Tag: c.String("tag"), Keys: c.StringSlice("key"), OrderKey: c.String("order-key"),
		Delay: delay, Properties: map[string]string{},
	}
	for _, property := range c.StringSlice("property") {
		name, value, ok := strings.Cut(property, "=")
		if !ok {
			return usage(c, "--property %q is not NAME=VALUE", property)
		}
		m.Properties[name] = value
	}
	producer, err := mq.NewProducer(c.Context, client.WithSendTimeout(c.Duration("timeout")))
	if err != nil {
		return err
	}
	if c.NArg() == 1 {
		return sendLines(c, producer, m)
	}
	m.Body = []byte(c.Args().Get(1))
	r, err := producer.Send(c.Context, m)
	if err != nil {
		return err
	}
	where := fmt.Sprintf("queue %d of %s, offset %d", r.Queue.QueueID, r.Queue.BrokerName, r.Offset)
	if m.Delay > 0 {
		where = fmt.Sprintf("due in %v", m.Delay)
	}
	return show(c, viewReceipt(0, r), printable(fmt.Sprintf("Sent %s to %s (%s)", r.ID, m.Topic, where)))
}

// sendLines stops reading at the first failure, and says how far it got.
func sendLines(c *cli.Context, producer *client.Producer, m client.Message) error {
	if isTerminal(os.Stdin) {
		fmt.Fprintln(c.App.ErrWriter, "Type one message on each line, and Ctrl-D to finish.")
	}
	ctx, stop := context.WithCancel(c.Context)
	defer stop()
	var (
		mu           sync.Mutex
		sent, failed int
		firstLine    int
		firstErr     error
	)
	acknowledged := func(line int, r client.Receipt, err error) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			if failed++; firstErr == nil || line < firstLine {
				firstLine, firstErr = line, fmt.Errorf("line %d: %w", line, err)
			}
			stop()
		} else if sent++; c.Bool("json") {
			_ = printJSON(c.App.Writer, viewReceipt(line, r)) // the message is stored all the same
		}
	}
	err := interruptible(ctx, func() error {
		return eachLine(os.Stdin, func(line int, text []byte) error {
			m.Body = text
			if len(text) <= client.MaxBodySize {
				return producer.SendAsync(ctx, m, func(r client.Receipt, err error) { acknowledged(line, r, err) })
			}
			// Only some brokers take it, and no later line may go in its place.
			r, err := producer.Send(ctx, m)
			if errors.Is(err, client.ErrInvalid) {
				err = fmt.Errorf("it is longer than the broker's --max-message-size: %w", err)
			}
			acknowledged(line, r, err)
			return err
		})
	})
	err = errors.Join(err, producer.Close())
	if firstErr != nil {
		err = fmt.Errorf("%w\n%s failed", firstErr, plural(failed, "message"))
	}
	if err != nil {
		return fmt.Errorf("%w\nstopped after sending %s", err, plural(sent, "message"))
	}
	if !c.Bool("json") {
		_, err = fmt.Fprintf(c.App.Writer, "Sent %s to %s\n", plural(sent, "message"), printable(m.Topic))
	}
	return err
}

// eachLine calls f for each line that is not blank, without its line end or a byte order mark.
func eachLine(r io.Reader, f func(line int, text []byte) error) error {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, client.LargestBodySize+len("\r\n"))
	lines.Split(scanAnyLines)
	line := 1
	for ; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := f(line, lines.Bytes()); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d: %w: it is longer than a body's limit of %d bytes", line, client.ErrInvalid, client.LargestBodySize)
	}
	return lines.Err()
}

// scanAnyLines also ends a line at a lone carriage return, as spreadsheets on a Mac do.
func scanAnyLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}
