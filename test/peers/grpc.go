package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/remoting"
)

var grpcKinds = []kind{single, smallReads, paced}

// grpcDriver drives keelmq and RocketMQ's proxy alike. What gRPC has no call for, it does over remoting:
// making topics and groups, and filling and sizing a backlog.
type grpcDriver struct {
	*remotingDriver
	// locate returns the address to give the load to.
	locate func(context.Context) (string, error)
}

func (d *grpcDriver) probe(ctx context.Context) error {
	addr, err := d.locate(ctx)
	if err != nil {
		return err
	}
	return library{publisher: grpcLoad{addr: addr}.publisher}.probe(ctx)
}

func (d *grpcDriver) measure(ctx context.Context, w workload) (result bench.Result, err error) {
	if !w.grpc {
		return d.remotingDriver.measure(ctx, w)
	}
	var load grpcLoad
	if load.addr, err = d.locate(ctx); err != nil {
		return result, err
	}
	if w.kind == paced {
		// A new group starts at a topic's first message.
		w.Topic = unique(w.Topic)
		if err := d.cluster.ensureTopic(ctx, w.Topic); err != nil {
			return result, err
		}
	}
	if w.kind != single {
		// A server may still hold the receives of the last round, and would give them that group's messages.
		load.group = unique("bench")
		if err := d.createGroup(ctx, load.group); err != nil {
			return result, err
		}
		if load.backlog, err = d.size(ctx, w.Topic); err != nil {
			return result, err
		}
	}
	return library{load.publisher, load.subscribe}.measure(ctx, w)
}

func unique(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

// createGroup does without the SDK's CreateGroup, which asks what only keelmq can answer.
func (d *grpcDriver) createGroup(ctx context.Context, name string) error {
	brokers, err := d.mq.Brokers(ctx)
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		conn, err := remoting.Dial(ctx, broker.Addrs[remoting.MasterID], nil)
		if err != nil {
			return err
		}
		reply, err := conn.Call(ctx, remoting.NewCommand(remoting.UpdateGroup).WithBody(remoting.Marshal(remoting.DefaultGroupConfig(name))))
		conn.Close()
		if err == nil {
			err = reply.Err()
		}
		if err != nil {
			return fmt.Errorf("create group %s: %w", name, err)
		}
	}
	return nil
}

func (d *grpcDriver) size(ctx context.Context, topic string) (messages int64, err error) {
	all, err := d.mq.TopicQueues(ctx, topic)
	for _, q := range all {
		messages += q.MaxOffset - q.MinOffset
	}
	return messages, err
}
