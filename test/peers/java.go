package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/test/rocketmq"
)

//go:embed Pair.java
var pairSource string

// javaClient is the official producer and push consumer, in a JVM that stays warm between rounds.
type javaClient struct {
	process  *procs.Process
	logPath  string
	requests io.Writer
	replies  *json.Decoder
}

// fetchWithJavaClient adds the official client to what a system fetches.
func fetchWithJavaClient(fetch func() (string, error)) func() error {
	return func() error {
		_, _ = rocketmq.V5.ClientClassPath() // only its own workload needs it, and reports the failure
		return errorOf(fetch)()
	}
}

func startJavaClient(c *cluster, nameServers string, w workload) (*javaClient, error) {
	classPath, err := rocketmq.V5.ClientClassPath()
	if err != nil {
		return nil, err
	}
	source, err := c.write("Pair.java", pairSource)
	if err != nil {
		return nil, err
	}
	args, err := c.javaOptions("1g", "-Drocketmq.namesrv.addr="+nameServers, source, w.Topic, strconv.Itoa(w.Queues), strconv.Itoa(w.Size), strconv.Itoa(w.InFlight))
	if err != nil {
		return nil, err
	}
	cmd, j := rocketmq.JVM(c.dir, classPath, args...), &javaClient{logPath: c.path("java.log")}
	if j.requests, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	j.replies = json.NewDecoder(stdout)
	if j.process, err = procs.Run(cmd, j.logPath); err != nil {
		return nil, err
	}
	c.clients = append(c.clients, server{j.process, j.logPath})
	c.onClose(j.process.Kill)
	return j, nil
}

func (j *javaClient) measure(ctx context.Context, w workload) (result bench.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, w.Warmup+w.Duration+90*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, j.process.Kill)()
	if _, err = fmt.Fprintln(j.requests, w.Warmup.Milliseconds(), w.Duration.Milliseconds()); err == nil {
		err = j.replies.Decode(&result)
	}
	if err != nil {
		return result, fmt.Errorf("the Java client gave no result: %w; %s", err, logTail(j.logPath))
	}
	result.MessagesPerSecond = float64(result.Messages) / result.Seconds
	return result, nil
}
