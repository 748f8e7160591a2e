package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// natsVersion is that of the tool in go.mod.
const natsVersion = "2.15.3"

var natsProgram = goProgram("github.com/nats-io/nats-server/v2", "nats-server")

func jetStreamSystem(name string, fsync bool) system {
	s := system{
		name: name, title: "JetStream " + natsVersion, kinds: []kind{single, oneByOne, ownBatches, paced, smallReads, largeReads},
		durability: "page cache of a majority; fsync every 2 minutes",
		setup: "A file stream with three replicas and one subject, without message IDs. nats.go connects to its leader. " +
			"Its own batching is that of many publishes in flight. Readers do not acknowledge, and live in the leader's memory.",
		fetch: errorOf(natsProgram),
	}
	var setting string
	if fsync {
		s.title, s.durability, setting = s.title+", fsync", "fsync (`sync_interval: always`)", "sync_interval: always"
	}
	s.start = func(_ context.Context, c *cluster) (driver, error) { return startJetStream(c, setting) }
	return s
}

type jetStreamDriver struct {
	library
	cluster *cluster
	// addrs has each server's address, by name.
	addrs map[string]string
}

func startJetStream(c *cluster, setting string) (driver, error) {
	program, err := natsProgram()
	if err != nil {
		return nil, err
	}
	ports, err := c.reserve(2 * replicas)
	if err != nil {
		return nil, err
	}
	var routes, peers []string
	for i := range replicas {
		routes = append(routes, strconv.Quote("nats://"+ports.Addr(replicas+i)))
		peers = append(peers, ports.Addr(replicas+i))
	}
	if err := c.replicateOn(peers...); err != nil {
		return nil, err
	}
	d := &jetStreamDriver{cluster: c, addrs: map[string]string{}}
	d.library = library{d.publisher, d.subscribe}
	for i := range replicas {
		name := fmt.Sprint("n", i)
		d.addrs[name] = ports.Addr(i)
		config, err := c.write(name+".conf", "server_name: "+name, fmt.Sprintf("listen: %q", ports.Addr(i)),
			"jetstream {", fmt.Sprintf("store_dir: %q", c.path(name)), setting, "}",
			"cluster {", "name: bench", fmt.Sprintf("listen: %q", ports.Addr(replicas+i)), "routes: ["+strings.Join(routes, ", ")+"]", "}")
		if err != nil {
			return nil, err
		}
		if err := c.serve(name, exec.Command(program, "-c", config)); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *jetStreamDriver) connect(server string) (jetstream.JetStream, error) {
	conn, err := nats.Connect(d.addrs[server], nats.NoReconnect())
	if err != nil {
		return nil, err
	}
	if version := conn.ConnectedServerVersion(); version != natsVersion {
		conn.Close()
		return nil, fmt.Errorf("the server is %s, and the report would say %s", version, natsVersion)
	}
	return jetstream.New(conn)
}

func (d *jetStreamDriver) createTopic(ctx context.Context, name string) error {
	js, err := d.connect("n0")
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	// A request made before the servers have a leader is never answered, and the wait would count as start-up.
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond+10*d.cluster.roundTrip)
	defer cancel()
	_, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: name, Storage: jetstream.FileStorage, Replicas: replicas})
	return err
}

// connectToLeader saves each message a hop.
func (d *jetStreamDriver) connectToLeader(ctx context.Context, name string, onClose func(func())) (jetstream.JetStream, *jetstream.StreamInfo, error) {
	js, err := d.connect("n0")
	if err != nil {
		return nil, nil, err
	}
	stream, err := js.Stream(ctx, name)
	js.Conn().Close()
	if err != nil {
		return nil, nil, err
	}
	info := stream.CachedInfo()
	if info.Cluster == nil || info.Cluster.Leader == "" {
		return nil, nil, errors.New("the stream has no leader")
	}
	if js, err = d.connect(info.Cluster.Leader); err != nil {
		return nil, nil, err
	}
	onClose(js.Conn().Close)
	return js, info, nil
}

// publisher makes the requests of PublishAsync without its futures, which would take CPU from the servers.
func (d *jetStreamDriver) publisher(ctx context.Context, w workload, _ int, onClose func(func())) (publish, error) {
	js, _, err := d.connectToLeader(ctx, w.Topic, onClose)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	waiting, inbox, serial := map[string]func(error){}, nats.NewInbox()+".", int64(0)
	answer := func(reply string, err error) {
		mu.Lock()
		done := waiting[reply]
		delete(waiting, reply)
		mu.Unlock()
		if done != nil {
			done(err)
		}
	}
	_, err = js.Conn().Subscribe(inbox+"*", func(m *nats.Msg) { answer(m.Subject, refusal(m)) })
	return func(body []byte, done func(error)) {
		serial++
		reply := inbox + strconv.FormatInt(serial, 36)
		mu.Lock()
		waiting[reply] = done
		mu.Unlock()
		if err := js.Conn().PublishRequest(w.Topic, reply, body); err != nil {
			answer(reply, err)
		}
	}, err
}

// refusal returns nil if m acknowledges a stored message.
func refusal(m *nats.Msg) error {
	if bytes.Contains(m.Data, []byte(`"seq"`)) && !bytes.Contains(m.Data, []byte(`"error"`)) {
		return nil
	}
	return fmt.Errorf("refused: %s%s", m.Header.Get("Status"), m.Data)
}

func (d *jetStreamDriver) subscribe(ctx context.Context, w workload, to sink, onClose func(func())) (int64, error) {
	js, stream, err := d.connectToLeader(ctx, w.Topic, onClose)
	if err != nil {
		return 0, err
	}
	config := jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true}
	if w.kind == paced {
		config.DeliverPolicy = jetstream.DeliverNewPolicy
	}
	// The servers place a consumer at random.
	for {
		consumer, err := js.CreateConsumer(ctx, w.Topic, config)
		if err != nil {
			return 0, err
		}
		info := consumer.CachedInfo()
		remove := func() error { return js.DeleteConsumer(context.WithoutCancel(ctx), w.Topic, info.Name) }
		if info.Cluster != nil && info.Cluster.Leader != stream.Cluster.Leader {
			if err := remove(); err != nil {
				return 0, err
			}
			continue
		}
		// As many pulls are in flight as there are queues elsewhere.
		window := w.Queues * w.Pull
		consuming, err := consumer.Consume(func(m jetstream.Msg) { to.deliver(m.Data()) },
			jetstream.PullMaxMessages(window), jetstream.PullThresholdMessages(window-w.Pull+1))
		if err != nil {
			return 0, err
		}
		onClose(func() {
			consuming.Stop()
			_ = remove() // it expires anyway
		})
		return int64(info.NumPending), nil
	}
}
