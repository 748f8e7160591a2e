package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/test/maven"
	"github.com/keelmq/keelmq/test/rocketmq"
)

// system is a broker in one configuration.
type system struct {
	name, title string
	// durability says what an acknowledgement means, and setup what else a reader must know.
	durability, setup string
	kinds             []kind
	// grpc is set if it takes the gRPC workloads instead of the others, and alone if it has no replicas to delay.
	jvm, grpc, alone bool
	// fetch needs the network the first time.
	fetch func() error
	// start launches the servers in the cluster, and returns without waiting for them.
	start func(context.Context, *cluster) (driver, error)
}

func (s system) String() string { return s.name }

func (s system) takes(w workload) bool {
	return slices.Contains(s.kinds, w.kind) && s.grpc == w.grpc && (w.roundTrip == 0 || !s.alone)
}

// driver works on a running system.
type driver interface {
	// createTopic fails while the system is starting, and may be repeated.
	createTopic(ctx context.Context, name string) error
	// probe sends one message to sendTopic, and waits for its acknowledgement.
	probe(ctx context.Context) error
	// measure runs a workload. For a backlog, it reads the topic once.
	measure(ctx context.Context, w workload) (bench.Result, error)
}

const subject = "keelmq"

var everyKind = []kind{single, oneByOne, batch, ownBatches, paced, smallReads, largeReads, javaPair}

// DLedger is first, as it sets the rate of the delivery workload.
var systems = []system{
	dledgerSystem("dledger-4", rocketmq.V4, " Maven does not serve the broker of 4.9.8."),
	dledgerSystem("dledger-5", rocketmq.V5, ""),
	releasedSystem,
	keelmqSystem,
	securedSystem,
	jetStreamSystem("jetstream-fsync", true),
	jetStreamSystem("jetstream", false),
	kafkaSystem("kafka-fsync", true),
	kafkaSystem("kafka", false),
	controllerSystem,
	ackSystem,
	keelmqGRPCSystem,
	proxySystem,
}

// goProgram returns a function that builds a main package into the cache, once.
func goProgram(pkg, name string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		module, err := maven.ModuleDir()
		if err != nil {
			return "", err
		}
		program := filepath.Join(module, ".cache", "bin", name)
		build := exec.Command("go", "build", "-o", program, pkg)
		build.Dir = module
		if out, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
		}
		return program, nil
	})
}

// errorOf adapts a function that returns a path to system.fetch.
func errorOf(get func() (string, error)) func() error {
	return func() error {
		_, err := get()
		return err
	}
}
