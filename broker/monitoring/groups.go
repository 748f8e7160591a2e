package monitoring

import (
	"slices"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// GroupSummary is a consumer group in figures.
type GroupSummary struct {
	Name    string
	Members int
	// Topics leaves out the retry topics, and Backlog does not.
	Topics  []string
	Backlog fsm.Backlog
	// DeadLetters counts those that have not been redriven.
	DeadLetters int64
	// Conflict names two members that subscribe differently, and Duplicates two processes that use one client ID.
	Conflict, Duplicates string
}

// GroupDetail is all that is known of a consumer group.
type GroupDetail struct {
	GroupSummary
	Clients []Client
	Queues  []GroupQueue
	// DeadLetterQueues has, as Committed, the first dead letter that was not redriven.
	DeadLetterQueues []fsm.QueueProgress
	LagHistory       []Point
}

// GroupQueue is a group's progress in a queue, with what lies behind it.
type GroupQueue struct {
	fsm.QueueProgress
	// WaitingSince is when the oldest waiting message was stored, in epoch ms.
	WaitingSince int64
	// Owner is the live member that last pulled from the queue.
	Owner string
}

// Groups takes a monitor, and returns every group's summary by name.
func (r *Reports) Groups(who access.Principal) (all []GroupSummary, err error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	for _, name := range r.monitor.groupNames() {
		all = append(all, r.summarize(name))
	}
	return all, nil
}

func (r *Reports) summarize(name string) GroupSummary {
	topics := r.replica.GroupTopics(name)
	summary := GroupSummary{
		Name: name, Members: len(r.replica.MemberIDs(name)), Backlog: r.monitor.backlog(name, topics),
		DeadLetters: r.deadLetters(name), Conflict: r.groups.Conflict(name), Duplicates: r.groups.Duplicates(name),
	}
	summary.Topics = slices.DeleteFunc(topics, message.IsRetryTopic)
	return summary
}

func (m *Monitor) backlog(group string, topics []string) (sum fsm.Backlog) {
	for _, topic := range topics {
		b := m.replica.Backlog(group, topic)
		sum = fsm.Backlog{Lag: sum.Lag + b.Lag, HiddenLag: sum.HiddenLag + b.HiddenLag, Expired: sum.Expired + b.Expired, InFlight: sum.InFlight + b.InFlight}
	}
	return sum
}

func (r *Reports) deadLetters(group string) int64 {
	return r.replica.Backlog(message.RedriveGroup, message.DeadLetterPrefix+group).Lag
}

// DeadLetterQueues returns only that part of a group's detail. A deleted group can be
// asked about for as long as it has dead letters.
func (r *Reports) DeadLetterQueues(who access.Principal, group string) ([]fsm.QueueProgress, error) {
	if err := who.MaySeeGroup(group, ""); err != nil {
		return nil, err
	}
	if !r.monitor.isListed(group) && r.deadLetters(group) == 0 {
		return nil, message.Errorf(message.NoGroup, "group %.140q does not exist", group)
	}
	return r.replica.GroupProgress(message.RedriveGroup, message.DeadLetterPrefix+group), nil
}

// Group returns a group's detail.
func (r *Reports) Group(who access.Principal, name string) (GroupDetail, error) {
	deadLetters, err := r.DeadLetterQueues(who, name)
	if err != nil {
		return GroupDetail{}, err
	}
	d := GroupDetail{GroupSummary: r.summarize(name), Clients: r.consumers(name), DeadLetterQueues: deadLetters}
	d.LagHistory = r.monitor.charts.lagOf(name, d.Backlog.Lag)
	live := map[string]bool{}
	for _, c := range d.Clients {
		live[c.ClientID] = true
	}
	records := r.replica.Records()
	for _, p := range r.replica.GroupProgress(name) {
		q := GroupQueue{QueueProgress: p}
		if f := r.traffic.Find(traffic.Key{Topic: p.Topic, Group: name}); f != nil {
			if reader := f.Reader(p.Queue); live[reader] {
				q.Owner = reader
			}
		}
		q.WaitingSince, err = waitingSince(records, p)
		if err != nil {
			return GroupDetail{}, err
		}
		d.Queues = append(d.Queues, q)
	}
	return d, nil
}

func waitingSince(records *fsm.Records, p fsm.QueueProgress) (int64, error) {
	if p.Lag == 0 {
		return 0, nil
	}
	return records.StoreTime(p.Topic, p.Queue, p.Waiting())
}

// GroupsOfTopic takes a monitor, and returns the groups that subscribe to a topic or have offsets in it.
func (r *Reports) GroupsOfTopic(who access.Principal, topic string) ([]string, error) {
	if err := who.Needs(acl.Monitor); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(r.monitor.groupNames(), func(group string) bool { return !r.replica.GroupReads(group, topic) }), nil
}

// TopicsOfGroup returns the topics in which the broker keeps a group's progress.
func (r *Reports) TopicsOfGroup(who access.Principal, group string) ([]string, error) {
	if err := who.MaySeeGroup(group, ""); err != nil {
		return nil, err
	}
	return r.replica.GroupTopics(group), nil
}
