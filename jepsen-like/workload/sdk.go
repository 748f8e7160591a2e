package workload

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	sdk "github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/jepsen-like/history"
	"github.com/keelmq/keelmq/message"
)

const (
	sdkTopic  = "sdk"
	sdkQueues = 3
	orderKeys = 6
)

// sdkClients drives the Go SDK, which does its own retrying: one producer with order keys, and two consumer
// groups whose members come and go.
var sdkClients = Workload{
	Name:    "sdk",
	Topics:  map[string]int32{sdkTopic: sdkQueues},
	Proof:   []history.Kind{history.Produce, history.Consume},
	Locking: true,
	Start: func(e *Env) {
		a := &application{Env: e}
		e.onCrash = append(e.onCrash, a.abort)
		e.Go(a.run)
		// Checkers learn from pulls how far retention has come.
		for queue := range int32(sdkQueues) {
			c := e.newClient(fmt.Sprintf("watcher-sdk-%d", queue), nil)
			e.Go(func() { c.watchMinimum(sdkTopic, queue) })
		}
	},
}

type application struct {
	*Env
	sdk *sdk.Client

	mu      sync.Mutex
	sockets []*net.TCPConn
}

func (a *application) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.sockets = append(a.sockets, socket.(*net.TCPConn))
	}
	return socket, err
}

func (a *application) abort() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, socket := range a.sockets {
		_ = socket.SetLinger(0)
		_ = socket.Close()
	}
	a.sockets = nil
}

func (a *application) run() {
	for rng := a.rand("sdk"); a.sdk == nil; {
		// Proof notices if it never works. The heartbeats keep up with the nodes' short --client-expiry.
		a.sdk, _ = sdk.Connect(a.life, strings.Join(a.NameServers(), ";"), sdk.WithDialer(a.dial), sdk.WithRefreshInterval(time.Second))
		if a.sdk == nil && !pace(a.life, rng, 50*time.Millisecond) {
			return
		}
	}
	defer a.sdk.Close()
	var wg sync.WaitGroup
	wg.Go(a.produce)
	for seat := range 2 {
		wg.Go(func() { a.occupy(history.SharedGroup, seat) })
		wg.Go(func() { a.occupy(history.OrderedGroup, seat, sdk.WithOrder()) })
	}
	wg.Wait()
}

func (a *application) produce() {
	producer, err := a.sdk.NewProducer(a.life)
	if err != nil {
		return
	}
	defer producer.Close()
	rng := a.rand("sdk producer")
	for serial := int64(0); pace(a.load, rng, 25*time.Millisecond); serial++ {
		id := fmt.Sprintf("sdk-%d", serial)
		op := history.Op{
			Kind: history.Produce, Client: "sdk-producer", Start: a.rec.Now(), Topic: sdkTopic,
			Key: fmt.Sprintf("key-%d", rng.IntN(orderKeys)), Value: serial, Messages: []history.Message{{ID: id}},
		}
		done := func(receipt sdk.Receipt, err error) {
			switch {
			case err == nil:
				op.Outcome, op.Queue, op.Messages[0].Offset = history.OK, receipt.Queue.QueueID, receipt.Offset
				_, op.Messages[0].Position, err = message.ParseMessageID(receipt.OffsetID)
				malformed(&op, err)
			case errors.Is(err, sdk.ErrOutcomeUnknown):
				op.Outcome, op.Error = history.Unknown, err.Error()
			default:
				op.Outcome, op.Error = history.Failed, err.Error()
			}
			a.rec.Finish(op)
		}
		if err := producer.SendAsync(a.life, sdk.Message{Topic: sdkTopic, Body: body(id), OrderKey: op.Key}, done); err != nil {
			done(sdk.Receipt{}, err)
		}
	}
}

// occupy runs one short-lived member of a group after another. The last one stays to the end.
func (a *application) occupy(group string, seat int, options ...sdk.ConsumerOption) {
	rng := a.rand(fmt.Sprint(group, seat))
	for serial := 0; pace(a.life, rng, 300*time.Millisecond); serial++ {
		consumer, err := a.sdk.NewConsumer(a.life, group, sdkTopic, options...)
		if err != nil {
			continue
		}
		ctx, leave := context.WithCancel(a.life)
		timer := time.AfterFunc(time.Duration(rng.Int64N(int64(6*time.Second))), func() {
			if a.load.Err() == nil {
				leave()
			}
		})
		member := fmt.Sprintf("%s-%d.%d", group, seat, serial)
		_ = consumer.Run(ctx, func(_ context.Context, d *sdk.Delivery) error { // a failed last commit only repeats messages
			op := history.Op{
				Kind: history.Consume, Client: member, Start: a.rec.Now(), Outcome: history.OK, Key: group,
				Topic: d.Queue.Topic, Queue: d.Queue.QueueID, Messages: []history.Message{{ID: identify(d.Body), Offset: d.Offset}},
			}
			time.Sleep(time.Duration(hash(op.Messages[0].ID)%10) * time.Millisecond) // so that rebalances meet unfinished messages
			a.rec.Finish(op)
			return nil
		})
		timer.Stop()
		leave()
	}
}
