package main

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/remoting"
)

// remotingDriver drives keelmq and RocketMQ alike.
type remotingDriver struct {
	cluster     *cluster
	nameServers string
	mq          *client.Client
	java        *javaClient
	// tls and account are set if the servers ask for them.
	tls     *tls.Config
	account acl.Credentials
}

func newRemotingDriver(c *cluster, nameServers ...string) *remotingDriver {
	return &remotingDriver{cluster: c, nameServers: strings.Join(nameServers, ";")}
}

func (d *remotingDriver) createTopic(ctx context.Context, name string) error {
	// Each attempt has a new client, whose waits between retries would otherwise count as the server's.
	mq, err := client.Connect(ctx, d.nameServers, client.WithTLS(d.tls), client.WithCredentials(d.account.AccessKey, string(d.account.SecretKey)))
	if err != nil {
		return err
	}
	if err := mq.CreateTopic(ctx, name, client.TopicSettings{Queues: queues}); err != nil || d.mq != nil {
		return errors.Join(err, mq.Close())
	}
	d.mq = mq
	d.cluster.onClose(func() { _ = mq.Close() })
	return nil
}

func (d *remotingDriver) probe(ctx context.Context) error {
	producer, err := d.mq.NewProducer(ctx, client.WithSendTimeout(time.Second))
	if err != nil {
		return err
	}
	_, err = producer.Send(ctx, client.Message{Topic: sendTopic, Body: make([]byte, 1024)})
	return errors.Join(err, producer.Close())
}

func (d *remotingDriver) measure(ctx context.Context, w workload) (result bench.Result, err error) {
	if w.TLS = d.tls; d.account.IsSet() {
		w.Signer = remoting.NewSigner(d.account)
	}
	switch w.kind {
	case ownBatches:
		return library{publisher: d.publisher}.measure(ctx, w)
	case paced:
		return bench.EndToEnd(ctx, d.mq, w.Options)
	case smallReads, largeReads:
		return bench.Read(ctx, d.mq, w.Options)
	case javaPair:
		if d.java == nil {
			if d.java, err = startJavaClient(d.cluster, d.nameServers, w); err != nil {
				return result, err
			}
		}
		return d.java.measure(ctx, w)
	default:
		return bench.Send(ctx, d.mq, w.Options)
	}
}

// publisher uses keelmq's Go SDK, which works with RocketMQ too.
func (d *remotingDriver) publisher(ctx context.Context, w workload, _ int, onClose func(func())) (publish, error) {
	producer, err := d.mq.NewProducer(ctx, client.WithSendTimeout(20*time.Second))
	if err != nil {
		return nil, err
	}
	onClose(func() { _ = producer.Close() })
	return func(body []byte, done func(error)) {
		if err := producer.SendAsync(ctx, client.Message{Topic: w.Topic, Body: body}, func(_ client.Receipt, err error) { done(err) }); err != nil {
			done(err)
		}
	}, nil
}
