// Command peers measures keelmq beside other brokers: "make bench" runs it. It needs Linux, and Java
// and Maven for RocketMQ and Kafka.
//
// The systems run one at a time, each with three replicas on loopback, and get the same work. Some workloads
// delay the packets between the replicas. Only what a system acknowledged or delivered counts. Where the work
// cannot be the same, the peer gets what suits it, and the report says so.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/test/delay"
)

// config is what the flags choose.
type config struct {
	schedule
	systems   []system
	workloads []workload
	rate      int
	out, data string
	// onlyTargets leaves out what no main target needs.
	onlyTargets   bool
	keep, verbose bool
}

func (c config) workloadsOf(s system) []workload {
	return slices.DeleteFunc(slices.Clone(c.workloads), func(w workload) bool { return !s.takes(w) || c.onlyTargets && !neededForTargets(s, w) })
}

func main() {
	log.SetFlags(log.Ltime)
	// The client libraries make much garbage in a small heap, and collecting it takes CPU from the servers.
	debug.SetGCPercent(1000)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var c config
	systemNames := flag.String("systems", strings.Join(names(systems), ","), "the systems to measure")
	workloadNames := flag.String("workloads", strings.Join(names(workloads), ","), "the workloads to give them")
	flag.BoolVar(&c.onlyTargets, "targets", false, "of those, measure only the figures that the main targets need")
	flag.IntVar(&c.Rounds, "rounds", 5, "how often each figure is measured")
	flag.DurationVar(&c.Round, "round", 3*time.Second, "the length of one measurement")
	flag.DurationVar(&c.Warmup, "warmup", 90*time.Second, "the longest that a JVM is warmed on a workload, if it is not steady sooner")
	flag.IntVar(&c.rate, "rate", 0, "messages a second in the delivery workloads (default: half of the first DLedger's send-1KiB, and 2000 over gRPC)")
	flag.StringVar(&c.out, "out", ".cache/bench", "the `folder` for results.json, report.md and chart.svg")
	flag.StringVar(&c.data, "data", ".cache", "a `folder` on the disk to measure")
	flag.BoolVar(&c.keep, "keep", false, "keep the saved results of the systems that are not measured now")
	flag.BoolVar(&c.verbose, "v", false, "log each step of warming a JVM")
	fetchOnly := flag.Bool("fetch", false, "measure nothing, and only fetch and build the systems")
	reportOnly := flag.Bool("report", false, "measure nothing, and rebuild the report from the saved results")
	soakFor := flag.Duration("soak", 0, "instead of comparing, hold keelmq at its top rate for this long")
	isolated := flag.Bool("isolate", true, "run in a network namespace with loopback alone; without one, there is no delay, and some of RocketMQ's ports listen on every interface")
	flag.Parse()

	var unknownSystem, unknownWorkload error
	c.systems, unknownSystem = choose(systems, *systemNames)
	c.workloads, unknownWorkload = choose(workloads, *workloadNames)
	if err := errors.Join(unknownSystem, unknownWorkload); err != nil {
		return err
	}
	if flag.NArg() > 0 || c.Rounds < 1 || c.Round <= 0 || c.Warmup < 0 || c.rate < 0 || *soakFor < 0 {
		return errors.New("want only flags, with -rounds and -round above 0 and none below 0")
	}
	c.systems = slices.DeleteFunc(c.systems, func(s system) bool { return len(c.workloadsOf(s)) == 0 })
	if len(c.systems) == 0 {
		return errors.New("none of these systems takes any of these workloads")
	}
	if *fetchOnly {
		return fetchAll(c.systems)
	}
	// DLedger, RocketMQ's replication port and its proxy have no setting for the address to listen on.
	if *isolated && !*reportOnly && *soakFor == 0 && !delay.Isolated() {
		if err := fetchAll(c.systems); err != nil {
			log.Print(err)
		}
		log.Print("entering a network namespace (see -isolate)")
		return fmt.Errorf("%w; see -isolate", delay.Isolate())
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if *soakFor > 0 {
		return soakAndReport(ctx, c, *soakFor)
	}
	var saved *results
	var err error
	if *reportOnly {
		if saved, err = load(c.out); err == nil {
			err = saved.save(c.out)
		}
	} else {
		saved, err = compare(ctx, c)
	}
	if saved != nil {
		fmt.Print(saved.markdown())
		log.Printf("the results are in %s", c.out)
	}
	return err
}

// fetchAll does what needs the network.
func fetchAll(chosen []system) (failures error) {
	for _, s := range chosen {
		log.Printf("%s: fetching and building", s.name)
		if err := s.fetch(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s cannot be had: %w", s.name, err))
		}
	}
	return failures
}

func names[T fmt.Stringer](all []T) (list []string) {
	for _, item := range all {
		list = append(list, item.String())
	}
	return list
}

// choose returns the items that a list names, in the order of all.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	wanted := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range wanted {
		if !slices.Contains(names(all), name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(names(all), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, item.String()) }), nil
}
