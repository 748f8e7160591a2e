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
	smallReads             // a backlog, 32 messages at a time
	largeReads             // a backlog, 1 MiB at a time
	javaPair
)

func (k kind) readsBacklog() bool { return k == smallReads || k == largeReads }

// measurement is what one run of a workload gave.
type measurement struct {
	bench.Result
	// ServerCores is how many cores the servers kept busy together.
	ServerCores float64 `json:"serverCores"`
}

// quantity is what a row of the report shows.
type quantity struct {
	unit          string
	lowerIsBetter bool
	of            func(measurement) float64 // for workloads
}

var (
	throughput = quantity{"msg/s", false, func(m measurement) float64 { return m.MessagesPerSecond }}
	p50        = quantity{"µs", true, func(m measurement) float64 { return float64(m.P50Micros) }}
	p99        = quantity{"µs", true, func(m measurement) float64 { return float64(m.P99Micros) }}
	serverCPU  = quantity{"µs", true, func(m measurement) float64 { return m.ServerCores * 1e6 / m.MessagesPerSecond }}
	mebibytes  = quantity{unit: "MiB", lowerIsBetter: true}
	millis     = quantity{unit: "ms", lowerIsBetter: true}
)

// row is a figure that is compared between systems.
type row struct {
	name, title string
	quantity
}

func (r row) String() string { return r.name }

type workload struct {
	row
	// also has further figures from the same rounds.
	also []row
	kind kind
	// roundTrip is the delay between replicas. Clients have none.
	roundTrip time.Duration
	grpc      bool
	bench.Options
}

func (w workload) rows() []row { return append([]row{w.row}, w.also...) }

const (
	queues = 8
	// The topics. Each has its own readers, or none.
	sendTopic, pacedTopic, backlogTopic, javaTopic = "send", "paced", "backlog", "java"
	// grpcRate is low enough for a proxy to send, deliver and acknowledge each message on two cores.
	grpcRate = 2000
	// near and far are the round trips between zones.
	near, far = 2 * time.Millisecond, 10 * time.Millisecond
)

func shape(topic string, size, batch, inFlight, connections int) bench.Options {
	return bench.Options{Topic: topic, Queues: queues, Size: size, Batch: batch, InFlight: inFlight, Connections: connections, Pull: 32}
}

var headline = workload{
	row:  row{"send-1KiB", "One message a request, 1 KiB", throughput},
	also: []row{{"send-1KiB-cpu", "Servers' CPU for one such message", serverCPU}},
	kind: single, Options: shape(sendTopic, 1024, 1, 256, 4),
}

// workloads are in the order that they are measured. Those with the same delay are together, and a
// paced one follows those that warm a JVM for it.
var workloads = []workload{
	headline,
	{row: row{"send-128B", "One message a request, 128 B", throughput}, kind: single, Options: shape(sendTopic, 128, 1, 256, 4)},
	{row: row{"send-64KiB", "One message a request, 64 KiB", throughput}, kind: single, Options: shape(sendTopic, 64<<10, 1, 256, 4)},
	{row: row{"connections", "64 connections, one in flight each", throughput}, kind: oneByOne, Options: shape(sendTopic, 1024, 1, 64, 64)},
	{row: row{"batch", "Batches of 32", throughput}, kind: batch, Options: shape(sendTopic, 1024, 32, 32, 4)},
	{row: row{"sdk", "The SDK's own batching", throughput}, kind: ownBatches, Options: shape(sendTopic, 1024, 1, 8192, 1)},
	{row: row{"lone", "Lone send, p50", p50}, kind: oneByOne, Options: shape(sendTopic, 1024, 1, 1, 1)},
	{row: row{"read", "Backlog read, 32 messages at a time", throughput}, kind: smallReads, Options: shape(backlogTopic, 1024, 1, 1, 4)},
	{row: row{"read-1MiB", "Backlog read, 1 MiB at a time", throughput}, kind: largeReads, Options: pulling(1024, shape(backlogTopic, 1024, 1, 1, 4))},
	{row: row{"delivery", "Send to delivery, p99", p99}, kind: paced, Options: shape(pacedTopic, 1024, 1, 4, 4)},
	{row: row{"java", "Java producer and push consumer", throughput}, kind: javaPair, Options: shape(javaTopic, 1024, 1, 256, 1)},

	saturatingAt(near), fewAt(near), loneAt(near),
	saturatingAt(far), fewAt(far), loneAt(far),

	{
		row: row{"grpc-send", "gRPC send", throughput}, also: []row{{"grpc-send-cpu", "gRPC send: servers' CPU for a message", serverCPU}},
		kind: single, grpc: true, Options: headline.Options,
	},
	{
		row: row{"grpc-receive", "gRPC receive and acknowledge", throughput}, also: []row{{"grpc-receive-cpu", "gRPC receive: servers' CPU for a message", serverCPU}},
		kind: smallReads, grpc: true, Options: shape(backlogTopic, 1024, 1, 256, 4),
	},
	{row: row{"grpc-delivery", "gRPC send to delivery, p99", p99}, kind: paced, grpc: true, Options: pacedAt(grpcRate, shape(pacedTopic, 1024, 1, 256, 4))},
}

func pulling(messages int, o bench.Options) bench.Options {
	o.Pull = messages
	return o
}

func pacedAt(rate int, o bench.Options) bench.Options {
	o.Rate = rate
	return o
}

func distantRow(name string, roundTrip time.Duration, title string, q quantity) row {
	return row{name + "-" + roundTrip.String(), number(roundTrip.Seconds()*1000) + " ms apart, " + title, q}
}

func saturatingAt(roundTrip time.Duration) workload {
	return workload{row: distantRow("send", roundTrip, "256 in flight", throughput), kind: single, roundTrip: roundTrip, Options: headline.Options}
}

func fewAt(roundTrip time.Duration) workload {
	return workload{
		row: distantRow("send-16", roundTrip, "16 in flight", throughput), also: []row{distantRow("p50-16", roundTrip, "16 in flight, p50", p50)},
		kind: single, roundTrip: roundTrip, Options: shape(sendTopic, 1024, 1, 16, 4),
	}
}

func loneAt(roundTrip time.Duration) workload {
	return workload{row: distantRow("lone", roundTrip, "lone send, p50", p50), kind: oneByOne, roundTrip: roundTrip, Options: shape(sendTopic, 1024, 1, 1, 1)}
}

var (
	memoryRow   = row{"memory", "Memory under load", mebibytes}
	residentRow = row{"resident", "Memory with mapped files", mebibytes}
	startupRow  = row{"startup", "Start to first acknowledgement", millis}
	// footprint is the rows that are no workload's.
	footprint = []row{memoryRow, residentRow, startupRow}
)

func rowsOf(some []workload) (all []row) {
	for _, w := range some {
		all = append(all, w.rows()...)
	}
	return all
}

func rows() []row { return append(rowsOf(workloads), footprint...) }

// lasting returns the workload measured for d, after a ramp that fills its pipeline. A backlog is read without one.
func (w workload) lasting(d time.Duration) workload {
	w.Warmup, w.Duration = d/12, d
	if w.kind.readsBacklog() {
		w.Warmup = 0
	}
	return w
}

const method = `Bodies are 1 KiB of random bytes unless said, in 8 queues. "One message a request" keeps 256 in flight over 4 connections;
"Batches of 32" keeps 32 batches in flight, and "The SDK's own batching" 8,192 messages. Delivery is open loop, timed from when
each send was due. A backlog is read from the page cache. The Java pair counts deliveries. Delay is a round trip, between the
replicas only. Over gRPC, a receive asks for 32 messages, and each is acknowledged in a request of its own.
Memory is the peak, over the workloads measured, of the anonymous resident memory of all server processes together.
Dirty pages are written out between measurements, off the clock. The load generator shares the machine. Refused and failed sends do not count.`
