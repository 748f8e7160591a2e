package main

import (
	"time"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
)

// kind is a way of working that a system may support.
type kind int

const (
	single     kind = iota // one message a request, with many in flight on a connection
	oneByOne               // one message in flight on each connection
	batch                  // the application batches
	ownBatches             // the client library batches
	paced                  // open loop, from send to delivery
	backlog
	javaPair
)

// quantity is what a row of the report shows.
type quantity struct {
	unit          string
	lowerIsBetter bool
	of            func(bench.Result) float64 // for workloads
}

var (
	throughput = quantity{"msg/s", false, func(r bench.Result) float64 { return r.MessagesPerSecond }}
	p50        = quantity{"µs", true, func(r bench.Result) float64 { return float64(r.P50Micros) }}
	p99        = quantity{"µs", true, func(r bench.Result) float64 { return float64(r.P99Micros) }}
	mebibytes  = quantity{unit: "MiB", lowerIsBetter: true}
	millis     = quantity{unit: "ms", lowerIsBetter: true}
)

// row is a figure that is compared between systems.
type row struct {
	name, title string
	quantity
	targets []target
}

func (r row) String() string { return r.name }

// target bounds keelmq's figure divided by that of the best of some peers. A goal of 0 is none.
type target struct {
	against    rivals
	must, goal float64
}

type rivals []string

var (
	dledger        = rivals{"dledger-4", "dledger-5"}
	jetStreamFsync = rivals{"jetstream-fsync"}
)

type workload struct {
	row
	kind kind
	bench.Options
}

const (
	queues = 8
	// The topics. Each has its own readers, or none.
	sendTopic, pacedTopic, backlogTopic, javaTopic = "send", "paced", "backlog", "java"
)

var topics = []string{sendTopic, pacedTopic, backlogTopic, javaTopic}

func shape(topic string, size, batch, inFlight, connections int) bench.Options {
	return bench.Options{Topic: topic, Queues: queues, Size: size, Batch: batch, InFlight: inFlight, Connections: connections, Pull: 32}
}

var headline = workload{row{"send-1KiB", "One message a request, 1 KiB", throughput,
	[]target{{dledger, 4, 6}, {jetStreamFsync, 2, 3}, {rivals{"jetstream"}, 1, 1.5}}}, single, shape(sendTopic, 1024, 1, 256, 4)}

var batchTargets = []target{{dledger, 4, 6}, {rivals{"kafka-fsync"}, 1, 2}}

var workloads = []workload{
	headline,
	{row{"send-128B", "One message a request, 128 B", throughput, []target{{dledger, 3, 5}}}, single, shape(sendTopic, 128, 1, 256, 4)},
	{row{"send-64KiB", "One message a request, 64 KiB", throughput, []target{{dledger, 3, 5}}}, single, shape(sendTopic, 64<<10, 1, 256, 4)},
	{row{"connections", "64 connections, one in flight each", throughput,
		[]target{{dledger, 2, 3}, {jetStreamFsync, 1.5, 2}}}, oneByOne, shape(sendTopic, 1024, 1, 64, 64)},
	{row{"batch", "Batches of 32", throughput, batchTargets}, batch, shape(sendTopic, 1024, 32, 32, 4)},
	{row{"sdk", "The SDK's own batching", throughput, batchTargets}, ownBatches, shape(sendTopic, 1024, 1, 8192, 1)},
	{row{"lone", "Lone send, p50", p50, []target{{dledger, 1. / 2, 1. / 3}, {jetStreamFsync, 1, 1. / 2}}}, oneByOne, shape(sendTopic, 1024, 1, 1, 1)},
	{row{"delivery", "Send to delivery, p99", p99, []target{{dledger, 1. / 2, 1. / 4}}}, paced, shape(pacedTopic, 1024, 1, 4, 4)},
	{row{"read", "Backlog read", throughput, []target{{dledger, 1.5, 2}}}, backlog, shape(backlogTopic, 1024, 1, 1, 4)},
	{row{"java", "Java producer and push consumer", throughput, []target{{dledger, 2, 3}}}, javaPair, shape(javaTopic, 1024, 1, 256, 1)},
}

var (
	memoryRow   = row{"memory", "Memory under load", mebibytes, []target{{against: dledger, must: 0.1}}}
	residentRow = row{"resident", "Memory with mapped files", mebibytes, nil}
	startupRow  = row{"startup", "Start to first acknowledgement", millis, []target{{against: dledger, must: 0.1}}}
)

func rows() (all []row) {
	for _, w := range workloads {
		all = append(all, w.row)
	}
	return append(all, memoryRow, residentRow, startupRow)
}

// lasting returns the workload measured for d, after a ramp that fills its pipeline.
func (w workload) lasting(d time.Duration) workload {
	w.Warmup, w.Duration = d/8, d
	return w
}

const method = `Bodies are 1 KiB of random bytes unless said, in 8 queues. "One message a request" keeps 256 in flight over 4 connections;
"Batches of 32" keeps 32 batches in flight, and "The SDK's own batching" 8,192 messages. Delivery is open loop, timed from when
each send was due. A backlog is read from the page cache, 32 messages a pull. The Java pair counts deliveries. Memory is the peak,
over a round of all workloads, of the anonymous resident memory of all server processes together. Dirty pages are written out
between measurements, off the clock. The load generator shares the machine. Refused and failed sends do not count.`
