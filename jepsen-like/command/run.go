package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	chaos "github.com/keelmq/keelmq/jepsen-like"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/report"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

const bySeed = "chosen by the seed"

func runFlags() []cli.Flag {
	return append(sharedFlags(),
		&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "plan the run from `N`"},
		&cli.IntFlag{Name: "seeds", Value: 1, Usage: "run `COUNT` seeds, from --seed up"},
		&cli.DurationFlag{Name: "duration", Value: 25 * time.Second, Usage: "start new faults for this long"},
		&cli.IntFlag{Name: "nodes", DefaultText: bySeed, Usage: "size of the group, 3 or 5"},
		&cli.DurationFlag{Name: "round-trip", DefaultText: bySeed, Usage: "time added between every two nodes, there and back, or 0"},
		&cli.StringSliceFlag{Name: "faults", DefaultText: bySeed, Usage: "only these faults or families, as in kill,network; or none"},
		&cli.StringSliceFlag{Name: "workloads", DefaultText: bySeed, Usage: "only these workloads, and queues"},
		&cli.DurationFlag{Name: "retention", DefaultText: bySeed, Usage: "the nodes' retention time, or 0 for their default"},
		&cli.StringFlag{Name: "retention-size", DefaultText: bySeed, Usage: "the nodes' retention `SIZE`, or 0"})
}

func sharedFlags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "parallel", Value: 1, Usage: "make `COUNT` runs at a time"},
		&cli.PathFlag{Name: "out", DefaultText: "a new temporary folder", Usage: "write each run's report, history and logs under `DIR`"},
	}
}

func outDir(c *cli.Context) (string, error) {
	if c.IsSet("out") {
		return filepath.Abs(c.Path("out"))
	}
	return os.MkdirTemp("", "keelmq-chaos-")
}

// inParallel runs jobs 0 to count-1, until one fails or the user interrupts.
func inParallel(c *cli.Context, count int, job func(ctx context.Context, i int) error) error {
	if count < 1 || c.Int("parallel") < 1 {
		return errors.New("--seeds and --parallel must be at least 1")
	}
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	jobs, ctx := errgroup.WithContext(ctx)
	jobs.SetLimit(c.Int("parallel"))
	for i := range count {
		jobs.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return job(ctx, i)
		})
	}
	return jobs.Wait()
}

// configure applies the flags to a seed's profile.
func (s Suite) configure(c *cli.Context, seed uint64) (config chaos.Config, err error) {
	config = s.Profile(seed)
	if config.Duration = c.Duration("duration"); config.Duration < time.Second {
		return config, errors.New("--duration must be at least 1s")
	}
	if c.IsSet("nodes") {
		if config.Nodes = c.Int("nodes"); config.Nodes != 3 && config.Nodes != 5 {
			return config, errors.New("--nodes must be 3 or 5")
		}
	}
	if c.IsSet("round-trip") {
		if config.RoundTrip = c.Duration("round-trip"); config.RoundTrip < 0 || config.RoundTrip > chaos.MaxRoundTrip {
			return config, fmt.Errorf("--round-trip must be between 0 and %v", chaos.MaxRoundTrip)
		}
	}
	if c.IsSet("faults") {
		config.Opening = nil
		names := slices.DeleteFunc(slices.Clone(c.StringSlice("faults")), func(name string) bool { return name == "none" })
		if config.Faults, err = nemesis.Select(names); err != nil {
			return config, fmt.Errorf("%w: see %s list", err, s.Name)
		}
	}
	if c.IsSet("workloads") {
		if config.Workloads, err = workload.Select(s.Workloads, c.StringSlice("workloads")); err != nil {
			return config, fmt.Errorf("%w: see %s list", err, s.Name)
		}
	}
	if c.IsSet("retention") {
		if config.Retention = c.Duration("retention"); config.Retention != 0 && config.Retention < time.Second {
			return config, errors.New("--retention must be 0, or at least 1s")
		}
	}
	if c.IsSet("retention-size") {
		size, err := humanize.ParseBytes(c.String("retention-size"))
		if config.RetentionSize = int64(size); err != nil {
			return config, fmt.Errorf("--retention-size %q is not a size such as 256KiB", c.String("retention-size"))
		}
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	config.Rigged, config.Shipped = self, filepath.Join(filepath.Dir(self), "keelmq")
	return config, err
}

func (s Suite) runSeeds(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("%q is not a command: see --help", c.Args().First())
	}
	if _, err := s.configure(c, 0); err != nil {
		return err
	}
	out, err := outDir(c)
	if err != nil {
		return err
	}
	var sum summary
	var machine sync.RWMutex
	started := time.Now()
	err = inParallel(c, c.Int("seeds"), func(ctx context.Context, i int) error {
		config, err := s.configure(c, c.Uint64("seed")+uint64(i))
		if err != nil {
			return err
		}
		config.Dir = filepath.Join(out, fmt.Sprintf("seed-%d", config.Seed))
		turn := machine.RLocker()
		if slices.ContainsFunc(config.Workloads, func(w workload.Workload) bool { return w.Saturates }) {
			turn = &machine
		}
		turn.Lock()
		defer turn.Unlock()
		run, err := chaos.Run(ctx, config)
		if err != nil {
			return fmt.Errorf("seed %d: %w", config.Seed, err)
		}
		sum.add(run)
		fmt.Println(run.Verdict())
		return nil
	})
	if err != nil {
		return err
	}
	if sum.runs > 1 {
		fmt.Printf("%s, in %v; %s\n", sum.verdict(), time.Since(started).Round(time.Second), out)
	}
	if len(sum.failed) > 0 {
		return errVerdict
	}
	return nil
}

// summary adds up runs.
type summary struct {
	mu                                sync.Mutex
	runs, faults, leaders, ops, acked int
	failed                            []uint64
}

func (s *summary) add(run *report.Run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs, s.faults, s.leaders, s.ops = s.runs+1, s.faults+len(run.Faults), s.leaders+len(run.Leaders), s.ops+len(run.Ops)
	for op := range run.Of(history.Send, history.Produce, history.Schedule, history.Prepare) {
		if op.Outcome == history.OK {
			s.acked += len(op.Messages)
		}
	}
	if len(run.Anomalies) > 0 {
		s.failed = append(s.failed, run.Seed)
	}
}

func (s *summary) verdict() string {
	counts := fmt.Sprintf("%d faults, %d leaders, %d operations, %d acknowledged messages", s.faults, s.leaders, s.ops, s.acked)
	if slices.Sort(s.failed); len(s.failed) > 0 {
		return fmt.Sprintf("FAIL %d seeds: anomalies in %v; %s", s.runs, s.failed, counts)
	}
	return fmt.Sprintf("PASS %d seeds: no anomaly; %s", s.runs, counts)
}
