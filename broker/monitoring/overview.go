package monitoring

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// Overview is what a broker group holds and does.
type Overview struct {
	// In and Out are messages a second, over the last half hour.
	In, Out              []Point
	Topics               []TopicSummary
	Clients              []Client
	Timers, Transactions int
}

// TopicSummary is a topic in figures.
type TopicSummary struct {
	Name     string
	System   bool
	Queues   int32
	Messages int64
	// Rate is messages a second, over the last minute.
	Rate float64
}

// Overview takes a monitor.
func (r *Reports) Overview(who access.Principal) (Overview, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return Overview{}, err
	}
	totals := r.replica.Totals()
	o := Overview{Clients: r.clients(), Timers: totals.Timers, Transactions: totals.Transactions}
	o.In, o.Out = r.monitor.rates()
	for _, t := range r.replica.TopicFigures() {
		o.Topics = append(o.Topics, TopicSummary{
			Name: t.Name, Queues: t.Queues, Messages: t.Messages,
			System: r.monitor.opts.IsSystemTopic(t.Name) || message.IsRetryTopic(t.Name),
			Rate:   traffic.Rate(traffic.OneMinute, r.traffic.Into(t.Name)...),
		})
	}
	slices.SortFunc(o.Topics, func(a, b TopicSummary) int { return cmp.Compare(a.Name, b.Name) })
	return o, nil
}

// Runtime is the leader's own figures.
type Runtime struct {
	Traffic          *traffic.Counters
	Yesterday, Today Morning
	// FirstPosition and EndPosition enclose the retained log.
	FirstPosition, EndPosition int64
	// Oldest is the store time of the oldest retained message, or the present if there is none.
	Oldest int64
	Timers int
	// Overdue is how long the most urgent timer has been due.
	Overdue time.Duration
}

// Runtime takes a monitor.
func (r *Reports) Runtime(who access.Principal) (Runtime, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return Runtime{}, err
	}
	totals, last := r.replica.Totals(), r.replica.Log().Last()
	runtime := Runtime{
		Traffic: r.traffic, FirstPosition: totals.FirstPosition, EndPosition: last.End(),
		Oldest: cmp.Or(totals.Oldest, r.monitor.opts.Now().UnixMilli()), Timers: totals.Timers, Overdue: r.monitor.since(totals.NextDue),
	}
	runtime.Yesterday, runtime.Today = r.monitor.charts.mornings()
	return runtime, nil
}

// Role is what a client does in a group.
type Role string

// A producer, and the three kinds of consumer.
const (
	Producer  Role = "producer"
	Push      Role = "push"
	Pull      Role = "pull"
	Broadcast Role = "broadcast"
)

// Client is a live client in one of its groups.
type Client struct {
	fsm.Client
	Group         string
	Role          Role
	Subscriptions []fsm.Subscription
}

// Producers takes a monitor.
func (r *Reports) Producers(who access.Principal) ([]Client, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	return r.producers(), nil
}

// clients lists the live consumers, then the producers.
func (r *Reports) clients() (clients []Client) {
	for _, name := range r.monitor.groupNames() {
		clients = append(clients, r.consumers(name)...)
	}
	return append(clients, r.producers()...)
}

func (r *Reports) producers() (clients []Client) {
	for _, p := range r.groups.Producers() {
		clients = append(clients, Client{Client: p.Client, Group: p.Group, Role: Producer})
	}
	return clients
}

func (r *Reports) consumers(group string) (clients []Client) {
	for _, m := range r.replica.MembersOf(group) {
		role := Pull
		if m.Consumer.MessageModel == fsm.Broadcasting {
			role = Broadcast
		} else if m.Consumer.ConsumeType == fsm.ConsumePassively {
			role = Push
		}
		clients = append(clients, Client{Client: m.Client, Group: group, Role: role, Subscriptions: m.Consumer.Subscriptions})
	}
	return clients
}
