// Command peers measures keelmq beside other brokers: "make bench" runs it. It needs Linux, and Java
// and Maven for RocketMQ and Kafka.
//
// The systems run one at a time, each with three replicas on loopback, and get the same work. Only what a
// system acknowledged or delivered counts. Where the work cannot be the same, the peer gets what suits
// it, and the report says so.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// config is what the flags choose.
type config struct {
	schedule
	systems   []system
	workloads []workload
	rate      int
	out, data string
	keep      bool
}

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	var c config
	systemNames := flag.String("systems", strings.Join(names(systems), ","), "the systems to measure")
	workloadNames := flag.String("workloads", strings.Join(names(workloads), ","), "the workloads to give them")
	flag.IntVar(&c.Rounds, "rounds", 3, "how often each figure is measured")
	flag.DurationVar(&c.Round, "round", 1500*time.Millisecond, "the length of one measurement")
	flag.DurationVar(&c.Warmup, "warmup", time.Minute, "how long JVM servers are warmed; others get a twelfth of it")
	flag.IntVar(&c.rate, "rate", 0, "messages a second in the delivery workload (default: half of the first DLedger's send-1KiB)")
	flag.StringVar(&c.out, "out", ".cache/bench", "the `folder` for results.json, report.md and chart.svg")
	flag.StringVar(&c.data, "data", ".cache", "a `folder` on the disk to measure")
	flag.BoolVar(&c.keep, "keep", false, "keep the saved results of the systems that are not measured now")
	reportOnly := flag.Bool("report", false, "measure nothing, and rebuild the report from the saved results")
	soakFor := flag.Duration("soak", 0, "instead of comparing, hold keelmq at its top rate for this long")
	isolated := flag.Bool("isolate", true, "run in a network namespace with loopback alone; without one, some of RocketMQ's ports listen on every interface")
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
	if *isolated && !*reportOnly && *soakFor == 0 {
		return isolate(c.systems)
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

// isolate fetches the systems, then replaces this process with a copy that has no network but loopback.
// DLedger and RocketMQ's replication port have no setting for the address to listen on.
func isolate(chosen []system) error {
	for _, s := range chosen {
		log.Printf("%s: fetching and building", s.name)
		if err := s.fetch(); err != nil {
			log.Printf("%s cannot be had: %v", s.name, err)
		}
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return fmt.Errorf("%w; see -isolate", err)
	}
	log.Print("entering a network namespace (see -isolate)")
	return syscall.Exec(unshare, slices.Concat(
		[]string{"unshare", "--user", "--map-root-user", "--net", "sh", "-c", `PATH="$PATH:/sbin" ip link set lo up && exec "$@"`, "sh", self},
		os.Args[1:], []string{"-isolate=false"}), os.Environ())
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
