package main

import (
	"context"
	"os/exec"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/remoting"
)

var ackSystem = system{
	name: "ack", title: "Acknowledging only", kinds: []kind{single, oneByOne, batch}, alone: true,
	durability: "nothing is stored",
	setup:      "One process with keelmq's wire code: the limit of the protocol and the load generator.",
	fetch:      errorOf(ackProgram),
	start: func(_ context.Context, c *cluster) (driver, error) {
		program, err := ackProgram()
		if err != nil {
			return nil, err
		}
		ports, err := c.reserve(1)
		if err != nil {
			return nil, err
		}
		return ackDriver(ports.Addr(0)), c.serve("ack", exec.Command(program, ports.Addr(0)))
	},
}

var ackProgram = goProgram("github.com/keelmq/keelmq/test/peers/ackserver", "ackserver")

// ackDriver is the address of the server that only acknowledges.
type ackDriver string

func (ackDriver) createTopic(context.Context, string) error { return nil }

func (d ackDriver) probe(ctx context.Context) error {
	conn, err := remoting.Dial(ctx, string(d), nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Call(ctx, remoting.NewCommand(remoting.SendMessageV2))
	return err
}

func (d ackDriver) measure(ctx context.Context, w workload) (bench.Result, error) {
	return bench.SendTo(ctx, string(d), w.Options)
}
