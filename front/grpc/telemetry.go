package grpcfront

import (
	"errors"
	"io"
	"slices"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"
	"google.golang.org/grpc"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// readerMemory is what a stream's second goroutine takes.
const readerMemory = 4 << 10

// telemetry is a client's standing stream. The client sends its settings on it, and gets the broker's and check-backs.
type telemetry struct {
	*call
	// id is the client's.
	id string
	// changed says that the client's presence has.
	changed chan struct{}
	checks  checkQueue
}

func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func serveTelemetry(_ any, stream grpc.ServerStream) error {
	t := &telemetry{call: newCall(stream), changed: make(chan struct{}, 1)}
	t.checks = checkQueue{outbox: &t.conn.outbox, filled: make(chan struct{}, 1)}
	err := t.serve()
	if message.IsRefusal(err) { // clients ignore a status here, and would wait for their settings for ever
		return streamError(err)
	}
	return err
}

func (t *telemetry) serve() error {
	cost, err := t.conn.limits.Admit(readerMemory)
	if err != nil {
		return err
	}
	defer t.conn.limits.Dismiss(cost)
	if err := t.authenticate(); err != nil {
		return err
	}
	if t.id, err = t.clientID(); err != nil {
		return err
	}
	defer t.end()
	settings, ended := make(chan *v2.Settings), make(chan error, 1)
	go func() { ended <- t.readSettings(settings) }()
	// Its heartbeats may take another way, so the open stream keeps the client listed.
	refresh := time.NewTicker(t.conn.front.opts.ClientExpiry / 4)
	defer refresh.Stop()
	for err == nil {
		select {
		case s := <-settings:
			err = t.answer(s)
		case <-t.checks.filled:
			err = t.writeChecks()
		case <-t.changed:
			err = t.refresh()
		case <-refresh.C:
			err = t.refresh()
		case err := <-ended:
			return err
		case <-t.conn.front.stopping:
			return nil
		}
	}
	return err
}

// readSettings drops every other command, since those answer questions that this broker never asks.
func (t *telemetry) readSettings(settings chan<- *v2.Settings) error {
	for {
		body, err := t.read(maxRequest, false)
		t.endTurn()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		command, err := decode[v2.TelemetryCommand](body)
		if err != nil {
			return err
		}
		if command.GetSettings() == nil {
			continue
		}
		select {
		case settings <- command.GetSettings():
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
	}
}

func (t *telemetry) answer(settings *v2.Settings) error {
	if kind := settings.GetClientType(); kind == v2.ClientType_LITE_PUSH_CONSUMER || kind == v2.ClientType_LITE_SIMPLE_CONSUMER {
		return errLite
	}
	p, err := t.conn.presences.update(t.id, func(old *presence) *presence { return t.presenceWith(settings, old) })
	if err != nil {
		return err
	}
	var group fsm.GroupSettings
	err = t.conn.askJSON(p.announcement(false), &group)
	if err != nil && !isTransient(err) {
		t.conn.presences.removeIf(t.id, t.owns)
		return err
	}
	if err != nil { // its start must not wait for a leader
		group = t.conn.front.replica.GroupStatus(p.group()).Settings
	}
	completeSettings(settings, &group, t.language(), t.conn.front.opts.MaxMessageSize)
	return t.write(&v2.TelemetryCommand{Status: ok, Command: &v2.TelemetryCommand_Settings{Settings: settings}})
}

func (t *telemetry) owns(p *presence) bool { return p.stream == t }

func (t *telemetry) presenceWith(settings *v2.Settings, old *presence) *presence {
	p := t.newPresence(t.id)
	p.stream = t
	if wanted := settings.GetSubscription(); wanted != nil {
		var subscriptions []fsm.Subscription
		for _, entry := range wanted.Subscriptions {
			subscriptions = append(subscriptions, subscriptionOf(entry.Topic.GetName(), entry.Expression))
		}
		p.consumeAs(settings.GetClientType(), wanted.Group, subscriptions)
		return p
	}
	if old != nil && old.token == p.token { // it may have transactions in topics that it does not list
		p.beat.ProducerGroups = slices.Clone(old.beat.ProducerGroups)
	}
	for _, topic := range settings.GetPublishing().GetTopics() {
		p.beat.ProducerGroups = append(p.beat.ProducerGroups, producerGroup(topic.GetName()))
	}
	slices.Sort(p.beat.ProducerGroups)
	p.beat.ProducerGroups = slices.Compact(p.beat.ProducerGroups)
	return p
}

// refresh announces the client again. It fails once the client has lost its account or its rights.
func (t *telemetry) refresh() error {
	p := t.conn.presences.get(t.id)
	if p == nil || !t.owns(p) {
		return nil
	}
	if _, err := t.conn.ask(p.announcement(false, remoting.Text(unpromptedField, "true"))); err != nil && !isTransient(err) {
		return err
	}
	return nil
}

// end leaves a consumer in its group, which its heartbeats can keep it in.
func (t *telemetry) end() {
	t.checks.close()
	if p := t.conn.presences.removeIf(t.id, func(p *presence) bool { return t.owns(p) && p.group() == "" }); p != nil {
		_ = t.leave(p.producerDepartures()) // otherwise it expires
		return
	}
	t.conn.presences.amend(t.id, func(p *presence) {
		if t.owns(p) {
			p.stream = nil
		}
	})
}
