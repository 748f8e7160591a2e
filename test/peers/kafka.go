package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/keelmq/keelmq/test/maven"
)

const kafkaVersion = "4.4.0"

func kafkaClassPath() (string, error) {
	return maven.ClassPath("peers", "kafka-"+kafkaVersion, "-Dkafka.version="+kafkaVersion)
}

func kafkaSystem(name string, fsync bool) system {
	s := system{
		name: name, title: "Kafka " + kafkaVersion, kinds: []kind{oneByOne, batch, ownBatches, paced, largeReads}, jvm: true,
		durability: "page cache of all in-sync replicas (`acks=all`, `min.insync.replicas=2`)",
		setup: "KRaft, each node a broker and a controller, with 2 GiB heaps and the G1 options of `kafka-run-class.sh`. Formatting is not timed. " +
			"franz-go, without compression, batches whatever is in flight, so it cannot send one message a request. " +
			"A client keeps to one partition and does not linger, except in its own batching (5 ms). It reads by bytes, so not 32 messages at a time.",
		fetch: errorOf(kafkaClassPath),
	}
	topicConfig := map[string]*string{"min.insync.replicas": new("2")}
	if fsync {
		s.title, s.durability = s.title+", fsync", "fsync on all in-sync replicas (`acks=all`, `min.insync.replicas=2`, `flush.messages=1`)"
		topicConfig["flush.messages"] = new("1")
	}
	s.start = func(ctx context.Context, c *cluster) (driver, error) { return startKafka(ctx, c, topicConfig) }
	return s
}

type kafkaDriver struct {
	library
	addrs       []string
	topicConfig map[string]*string
}

func startKafka(ctx context.Context, c *cluster, topicConfig map[string]*string) (driver, error) {
	classPath, err := kafkaClassPath()
	if err != nil {
		return nil, err
	}
	ports, err := c.reserve(3 * replicas)
	if err != nil {
		return nil, err
	}
	options, err := c.javaOptions("2g", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-XX:-UsePerfData", "-Djava.io.tmpdir="+c.dir, "-cp", classPath)
	if err != nil {
		return nil, err
	}
	d := &kafkaDriver{topicConfig: topicConfig}
	d.library = library{d.publisher, d.subscribe}
	var voters, peers, configs []string
	for i := range replicas {
		d.addrs, voters = append(d.addrs, ports.Addr(i)), append(voters, fmt.Sprintf("%d@%s", i, ports.Addr(replicas+i)))
		peers = append(peers, ports.Addr(replicas+i), ports.Addr(2*replicas+i))
	}
	if err := c.replicateOn(peers...); err != nil {
		return nil, err
	}
	for i := range replicas {
		name := fmt.Sprint("n", i)
		listeners := fmt.Sprintf("CLIENT://%s,CONTROLLER://%s,REPLICA://%s", ports.Addr(i), ports.Addr(replicas+i), ports.Addr(2*replicas+i))
		config, err := c.write(name+".properties", "process.roles=broker,controller", fmt.Sprint("node.id=", i),
			"controller.quorum.voters="+strings.Join(voters, ","), "controller.listener.names=CONTROLLER",
			"inter.broker.listener.name=REPLICA", "listener.security.protocol.map=CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,REPLICA:PLAINTEXT",
			"listeners="+listeners, "advertised.listeners="+listeners, "log.dirs="+c.path(name),
			"socket.send.buffer.bytes=-1", "socket.receive.buffer.bytes=-1", "replica.socket.receive.buffer.bytes=-1")
		if err != nil {
			return nil, err
		}
		configs = append(configs, config)
	}
	var formatting errgroup.Group
	for _, config := range configs {
		formatting.Go(func() error {
			format := exec.CommandContext(ctx, "java", append(slices.Clip(options), "-XX:TieredStopAtLevel=1",
				"kafka.tools.StorageTool", "format", "--cluster-id", "keelmqBenchmark0000000", "--config", config)...)
			if out, err := format.CombinedOutput(); err != nil {
				return fmt.Errorf("format: %w\n%s", err, out)
			}
			return nil
		})
	}
	if err := formatting.Wait(); err != nil {
		return nil, err
	}
	for i, config := range configs {
		if err := c.serve(fmt.Sprint("n", i), exec.Command("java", append(options, "kafka.Kafka", config)...)); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *kafkaDriver) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(d.addrs...), kgo.MetadataMinAge(100*time.Millisecond), kgo.DisableClientMetrics())...)
}

func (d *kafkaDriver) createTopic(ctx context.Context, name string) error {
	conn, err := d.connect(kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = kadm.NewClient(conn).CreateTopic(ctx, queues, replicas, d.topicConfig, name); errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

func (d *kafkaDriver) publisher(ctx context.Context, w workload, index int, onClose func(func())) (publish, error) {
	options := []kgo.Opt{kgo.DefaultProduceTopic(w.Topic), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProducerBatchCompression(kgo.NoCompression())}
	if w.kind == ownBatches {
		options = append(options, kgo.ProducerLinger(5*time.Millisecond)) // the Java producer's default
	} else {
		options = append(options, kgo.ProducerLinger(0), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	conn, err := d.connect(options...)
	if err != nil {
		return nil, err
	}
	onClose(conn.Close)
	// A client keeps to one partition, and so to one connection and the largest batches.
	partition := int32(index % w.Queues)
	return func(body []byte, done func(error)) {
		var failure error
		left := w.Batch // promises are called one at a time
		promise := func(_ *kgo.Record, err error) {
			if err != nil {
				failure = err
			}
			if left--; left == 0 {
				done(failure)
			}
		}
		for range w.Batch {
			conn.Produce(ctx, &kgo.Record{Value: body, Partition: partition}, promise)
		}
	}, nil
}

func (d *kafkaDriver) subscribe(ctx context.Context, w workload, to sink, onClose func(func())) (size int64, err error) {
	admin, err := d.connect()
	if err != nil {
		return 0, err
	}
	defer admin.Close()
	ends, err := kadm.NewClient(admin).ListEndOffsets(ctx, w.Topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return 0, err
	}
	from := map[int32]kgo.Offset{}
	ends.Each(func(end kadm.ListedOffset) {
		size += end.Offset
		if w.kind.readsBacklog() {
			end.Offset = 0
		}
		from[end.Partition] = kgo.NewOffset().At(end.Offset)
	})
	conn, err := d.connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{w.Topic: from}))
	if err != nil {
		return 0, err
	}
	onClose(conn.Close)
	go func() {
		for ctx.Err() == nil {
			conn.PollFetches(ctx).EachRecord(func(r *kgo.Record) { to.deliver(r.Value) })
		}
	}()
	return size, nil
}
