package fsm_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

var (
	topics = rapid.SampledFrom([]string{"a", "a", "b"})
	queues = rapid.Int32Range(0, 1)
	tags   = []string{"", "red", "grün"}
	groups = rapid.SampledFrom([]string{"g", "h"})
)

// model is the plainest account of what commands do. A message is known by its
// body, which is also its key.
type model struct {
	topics  map[string][]*queue
	offsets map[string]int64 // by group, topic and queue
	pending []*parked
	sealed  []uint64 // the full segments that are retained
	open    uint64
	serial  int
}

type queue struct {
	messages []modelMessage
	min      int
	// sends is each producer's last numbered send.
	sends map[string]send
}

type modelMessage struct {
	record  message.Record
	segment uint64
}

type send struct {
	number int64
	offset int
}

type parked struct {
	modelMessage
	handle fsm.Handle
	gone   bool
}

// step is commands with the results that they must have.
type step struct {
	commands fsm.Commands
	want     []fsm.Result
	// parks is, by result, the record whose handle it gives.
	parks map[int]*parked
}

func (m *model) queue(r *message.Record) *queue {
	if queues := m.topics[r.Topic]; int(r.QueueID) < len(queues) {
		return queues[r.QueueID]
	}
	return nil
}

func (m *model) record(t *rapid.T, topic string, queue int32) message.Record {
	m.serial++
	body := fmt.Sprint("m", m.serial)
	properties := message.Properties("").With(message.PropertyKeys, body).With(message.PropertyProducerGroup, "p")
	if tag := rapid.SampledFrom(tags).Draw(t, "tag"); tag != "" {
		properties = properties.With(message.PropertyTags, tag)
	}
	return message.Record{Topic: topic, QueueID: queue, Body: []byte(body), Properties: properties}
}

func (m *model) enqueue(r message.Record) fsm.Result {
	q := m.queue(&r)
	if q == nil {
		return fsm.Result{Outcome: fsm.NoQueue}
	}
	q.messages = append(q.messages, modelMessage{r, m.open})
	return fsm.Result{Offset: int64(len(q.messages) - 1)}
}

func (s *step) add(commands fsm.Commands, want fsm.Result) {
	s.commands, s.want = commands, append(s.want, want)
}

func outcome(done bool) fsm.Result {
	if done {
		return fsm.Result{}
	}
	return fsm.Result{Outcome: fsm.Unchanged}
}

func (m *model) putTopic(t *rapid.T, s *step) {
	name, count := topics.Draw(t, "topic"), rapid.IntRange(1, 3).Draw(t, "queues")
	change := putTopic(name, count)
	m.serial++
	change.Config.SysFlag = int32(m.serial)
	for len(m.topics[name]) < count {
		m.topics[name] = append(m.topics[name], &queue{sends: map[string]send{}})
	}
	s.add(s.commands.Change(change), fsm.Result{})
}

func (m *model) deleteTopic(t *rapid.T, s *step) {
	name := topics.Draw(t, "topic")
	s.add(s.commands.Change(fsm.DeleteTopic{Name: name}), outcome(m.topics[name] != nil))
	delete(m.topics, name)
	maps.DeleteFunc(m.offsets, func(key string, _ int64) bool { return key[2:3] == name })
}

func (m *model) send(t *rapid.T, s *step) {
	r := m.record(t, topics.Draw(t, "topic"), queues.Draw(t, "queue"))
	s.add(s.commands.Append(&r), m.enqueue(r))
}

func (m *model) sendNumbered(t *rapid.T, s *step) {
	topic, id := topics.Draw(t, "topic"), queues.Draw(t, "queue")
	producer, number := rapid.SampledFrom([]string{"p", "ü \"q\""}).Draw(t, "producer"), rapid.Int64Range(1, 3).Draw(t, "number")
	q := m.queue(&message.Record{Topic: topic, QueueID: id})
	var last send
	if q != nil {
		if last = q.sends[producer]; number > last.number {
			q.sends[producer] = send{number, len(q.messages)}
		}
	}
	s.add(s.commands.Sequence(producer, number, int(number)), fsm.Result{})
	for i := range number {
		r := m.record(t, topic, id)
		switch commands := s.commands.Append(&r); {
		case number == last.number:
			s.add(commands, fsm.Result{Outcome: fsm.Duplicate, Offset: int64(last.offset) + i})
		case number < last.number:
			s.add(commands, fsm.Result{Outcome: fsm.Stale})
		default:
			s.add(commands, m.enqueue(r))
		}
	}
}

func (m *model) commitOffset(t *rapid.T, s *step) {
	group, topic, id, offset := groups.Draw(t, "group"), topics.Draw(t, "topic"), queues.Draw(t, "queue"), rapid.Int64Min(0).Draw(t, "offset")
	want := fsm.Result{Outcome: fsm.NoQueue}
	if int(id) < len(m.topics[topic]) {
		m.offsets[fmt.Sprint(group, " ", topic, " ", id)], want = offset, fsm.Result{}
	}
	s.add(s.commands.CommitOffset(group, topic, id, offset), want)
}

func (m *model) park(t *rapid.T, s *step) {
	p := &parked{modelMessage: modelMessage{m.record(t, topics.Draw(t, "topic"), queues.Draw(t, "queue")), m.open}}
	var commands fsm.Commands
	if p.handle.Due = rapid.Int64Range(0, 2).Draw(t, "due"); p.handle.Due == 0 {
		commands = s.commands.Half(&p.record)
	} else {
		commands = s.commands.Timer(&p.record, p.handle.Due)
	}
	if m.queue(&p.record) == nil {
		s.add(commands, fsm.Result{Outcome: fsm.NoQueue})
		return
	}
	s.parks[len(s.want)], m.pending = p, append(m.pending, p)
	s.add(commands, fsm.Result{})
}

// decide releases, cancels or carries a record, which may have been decided before.
func (m *model) decide(t *rapid.T, s *step) {
	known := slices.DeleteFunc(slices.Clone(m.pending), func(p *parked) bool { return p.handle.Position == 0 })
	if len(known) == 0 {
		return
	}
	p := known[rapid.IntRange(0, len(known)-1).Draw(t, "pending")]
	want := outcome(!p.gone)
	switch rapid.SampledFrom([]string{"release", "cancel", "carry"}).Draw(t, "decision") {
	case "release":
		if !p.gone {
			want = m.enqueue(p.record)
		}
		s.add(s.commands.Release(&p.record, p.handle, 0), want)
		p.gone = true
	case "cancel":
		s.add(s.commands.Cancel(p.handle), want)
		p.gone = true
	case "carry":
		s.add(s.commands.Carry(&p.record, p.handle), want)
		p.segment = m.open
	}
}

// retain drops the sealed segments up to the nth, unless a pending record lies there.
func (m *model) retain(n int) (done bool) {
	through := m.sealed[n]
	if slices.ContainsFunc(m.pending, func(p *parked) bool { return !p.gone && p.segment <= through }) {
		return false
	}
	m.sealed = m.sealed[n+1:]
	for _, queues := range m.topics {
		for _, q := range queues {
			for q.min < len(q.messages) && q.messages[q.min].segment <= through {
				q.min++
			}
		}
	}
	return true
}

// check reads a replica in every way that the broker does.
func (m *model) check(t *rapid.T, r *fsm.Replica) {
	s := r.Snapshot()
	offsets, topics := map[string]int64{}, len(s.Topics)
	for name, group := range s.Groups {
		for topic, byQueue := range group.Offsets {
			for id, offset := range byQueue {
				offsets[fmt.Sprint(name, " ", topic, " ", id)] = offset
			}
		}
	}
	require.Equal(t, m.offsets, offsets)
	require.Equal(t, len(m.topics), topics)
	records := r.Records()
	for _, p := range m.pending {
		record, err := records.Pending(p.handle)
		if p.gone {
			require.ErrorIs(t, err, store.ErrNotFound)
		} else {
			require.NoError(t, err)
			require.Equal(t, p.record.Body, record.Body)
		}
	}
	for topic, queues := range m.topics {
		for id, q := range queues {
			q.checkReads(t, r, fsm.Query{Topic: topic, Queue: int32(id), MaxCount: 3, MaxBytes: 1 << 20}, "")
			q.checkReads(t, r, fsm.Query{Topic: topic, Queue: int32(id), MaxCount: 9, MaxBytes: 300, Tags: []uint32{fsm.TagHash("grün")}}, "grün")
			for offset, want := range q.messages {
				var found []int64
				require.NoError(t, records.ByKey(topic, string(want.record.Body), 0, 1<<60, func(record *message.Record) bool {
					found = append(found, record.QueueOffset)
					return true
				}))
				if retained := offset >= q.min; retained != slices.Equal(found, []int64{int64(offset)}) || len(found) > 1 {
					t.Fatalf("the key of offset %d of %s/%d, which starts at %d, finds %v", offset, topic, id, q.min, found)
				}
			}
		}
	}
}

func (q *queue) checkReads(t *rapid.T, r *fsm.Replica, query fsm.Query, tag string) {
	var want, got []string
	for offset := q.min; offset < len(q.messages); offset++ {
		if record := q.messages[offset].record; tag == "" || record.Properties.Get(message.PropertyTags) == tag {
			want = append(want, fmt.Sprintf("%d %s", offset, record.Body))
		}
	}
	for query.Offset = int64(q.min); ; {
		page, err := r.Read(nil, query)
		require.NoError(t, err)
		require.Equal(t, [2]int{q.min, len(q.messages)}, [2]int{int(page.Min), int(page.Max)})
		require.LessOrEqual(t, page.Count, query.MaxCount)
		for rest := page.Records; len(rest) > 0; {
			var record message.Record
			rest, err = record.Decode(rest)
			require.NoError(t, err)
			got = append(got, fmt.Sprintf("%d %s", record.QueueOffset, record.Body))
		}
		if page.Next == page.Max {
			break
		}
		require.Greater(t, page.Next, query.Offset)
		query.Offset = page.Next
	}
	require.Equal(t, want, got)
}
