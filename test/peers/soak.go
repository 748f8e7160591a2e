package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/internal/procs"
)

const (
	soakRetention = "2GiB"
	// soakConsumers are the members of one group.
	soakConsumers = 2
	soakRamp      = 2 * time.Second
)

// soakResult is the content of soak.json.
type soakResult struct {
	Machine   string       `json:"machine"`
	Sent      bench.Result `json:"sent"`
	Elections uint64       `json:"elections"`
	// LogBytes and FirstIndex are the leader's at the end, and show retention at work.
	LogBytes   int64    `json:"logBytes"`
	FirstIndex uint64   `json:"firstIndex"`
	Windows    []window `json:"windows"`
	Failure    string   `json:"failure,omitempty"`
}

// window is about a second of the soak.
type window struct {
	Rate float64 `json:"rate"`
	// Lag is how many acknowledged messages the consumers have not yet had.
	Lag int64 `json:"lag"`
	memory
}

func soakAndReport(ctx context.Context, c config, length time.Duration) error {
	result, err := soak(ctx, c.data, length)
	if err != nil {
		result.Failure = err.Error()
	}
	if len(result.Windows) == 0 {
		return errors.Join(err, errors.New("the soak ended within its first second"))
	}
	report := result.markdown()
	fmt.Print(report)
	return errors.Join(err, saveJSON(c.out, "soak.json", result), saveFile(c.out, "soak.md", report))
}

// soak saturates keelmq with messages that have keys, while a group consumes them and retention removes them.
func soak(ctx context.Context, data string, length time.Duration) (r soakResult, err error) {
	if r.Machine, err = describeMachine(); err != nil {
		return r, err
	}
	var group *procs.Group
	var d *remotingDriver
	c, err := launch(ctx, system{start: func(_ context.Context, c *cluster) (_ driver, err error) {
		if group, err = newGroup(c, keelmqProgram, procs.Options{Flags: []string{"--retention-size", soakRetention}}); err == nil {
			d, err = startGroup(c, group)
		}
		return d, err
	}}, data, 0)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	before, err := leaderStatus(ctx, group)
	if err != nil {
		return r, err
	}

	var acknowledged atomic.Int64
	var consumed progress
	running, stop := context.WithCancel(ctx)
	defer stop()
	work, running := errgroup.WithContext(running)
	for range soakConsumers {
		work.Go(func() error { return consume(running, d.nameServers, &consumed) })
	}
	work.Go(func() (err error) {
		defer stop()
		o := headline.Options
		o.Warmup, o.Duration, o.Keys, o.Acknowledged = soakRamp, length+time.Second/2, true, &acknowledged
		r.Sent, err = bench.Send(running, d.mq, o)
		return err
	})
	work.Go(func() (err error) {
		sleep(running, soakRamp)
		r.Windows, err = watchWindows(running, c, &acknowledged, &consumed)
		return err
	})
	if err := errors.Join(work.Wait(), context.Cause(ctx)); err != nil {
		return r, err
	}
	after, err := leaderStatus(ctx, group)
	if err == nil {
		r.Elections, r.LogBytes, r.FirstIndex = after.Term-before.Term, after.LogBytes, after.FirstIndex
	}
	return r, err
}

func leaderStatus(ctx context.Context, group *procs.Group) (client.NodeStatus, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	leader, err := group.Leader(ctx)
	if err != nil {
		return client.NodeStatus{}, err
	}
	return leader.Status(ctx)
}

// progress is the offset after the last one delivered, in each queue. A count would hide lag behind redeliveries.
type progress [queues]atomic.Int64

func (p *progress) total() (sum int64) {
	for i := range p {
		sum += p[i].Load()
	}
	return sum
}

func consume(ctx context.Context, nameServers string, consumed *progress) error {
	mq, err := client.Connect(ctx, nameServers)
	if err != nil {
		return err
	}
	defer mq.Close()
	consumer, err := mq.NewConsumer(ctx, "soak", sendTopic, client.WithStart(client.Earliest()))
	if err != nil {
		return err
	}
	return consumer.Run(ctx, func(_ context.Context, d *client.Delivery) error {
		consumed[d.Queue.QueueID].Store(d.Offset + 1)
		return nil
	})
}

func watchWindows(ctx context.Context, c *cluster, acknowledged *atomic.Int64, consumed *progress) (windows []window, err error) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for count, at := acknowledged.Load(), time.Now(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return windows, nil
		}
		before, since := count, at
		count, at = acknowledged.Load(), time.Now()
		w := window{Rate: float64(count-before) / at.Sub(since).Seconds(), Lag: max(0, count-consumed.total())}
		if w.memory, err = c.memory(); err != nil {
			return windows, errors.Join(c.check(), err)
		}
		if windows = append(windows, w); len(windows)%30 == 0 {
			log.Printf("soak: second %d: %s msg/s, lag %d, %s MiB", len(windows), number(w.Rate), w.Lag, number(w.AnonymousMiB))
		}
	}
}

func across(windows []window, of func(window) float64) spread {
	values := make([]float64, len(windows))
	for i, w := range windows {
		values[i] = of(w)
	}
	return summarize(values)
}

func (r soakResult) markdown() string {
	var p page
	p.printf("# Holding the rate for %d s\n\n%s.\n\nThree nodes with `--retention-size %s`. Messages of 1 KiB, each with its own key, one a request with 256 in flight.\nA group of %d consumers reads them all.\n",
		len(r.Windows), r.Machine, soakRetention, soakConsumers)
	rateOf, lagOf := func(w window) float64 { return w.Rate }, func(w window) float64 { return float64(w.Lag) }
	rate := across(r.Windows, rateOf)
	worst := rate.low / max(rate.median, 1)
	p.table("Figures", "Figure", "Value")
	p.row("Median 1 s window, msg/s", number(rate.median))
	p.row("Worst 1 s window, msg/s", number(rate.low))
	p.row("Worst ÷ median, which must reach 0.5", number(worst)+": "+throughput.verdict(spread{worst, worst, worst}, 0.5))
	p.row("Consumers' lag in messages, median (range)", across(r.Windows, lagOf).String())
	if r.Failure != "" {
		p.row("Ended early", strings.ReplaceAll(code(r.Failure), "|", `\|`))
	} else {
		p.row("Send p50, p99 and longest, µs", fmt.Sprintf("%d, %d, %d", r.Sent.P50Micros, r.Sent.P99Micros, r.Sent.MaxMicros))
		p.row("Refused sends", fmt.Sprint(r.Sent.Errors))
		p.row("Elections", fmt.Sprint(r.Elections))
		p.row("Bodies sent", humanize.IBytes(uint64(r.Sent.Messages)*uint64(headline.Size)))
		p.row("Log retained", fmt.Sprintf("%s, from entry %d", humanize.IBytes(uint64(r.LogBytes)), r.FirstIndex))
	}
	p.table("Over time", "Up to second", "msg/s, median (range)", "Largest lag", "Peak memory of all nodes, MiB", "With mapped files, MiB")
	second := 0
	for part := range slices.Chunk(r.Windows, (len(r.Windows)+9)/10) {
		second += len(part)
		p.row(fmt.Sprint(second), across(part, rateOf).String(), number(across(part, lagOf).high),
			number(across(part, func(w window) float64 { return w.AnonymousMiB }).high),
			number(across(part, func(w window) float64 { return w.ResidentMiB }).high))
	}
	return p.String()
}
