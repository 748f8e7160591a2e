package popping

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

// source is a topic as one receive sees it.
type source struct {
	line *line
	// retries says that it is the group's retry topic, beside the one that was asked for.
	retries bool
	terms   fsm.PopTerms
	filter  consuming.Filter
	// rivals is nil unless the group's members differ in their filters: see consuming.Reader.Rivals.
	rivals func(message.Properties) bool
	flow   *traffic.Flow
	// settled is the line's, as of the last plan.
	settled <-chan struct{}
}

func (r *receive) open(topic string) *source { return &source{line: r.lines.join(r.Group, topic)} }

// readTerms checks that the group may receive from a source now.
func (r *receive) readTerms(s *source) error {
	name, terms := s.line.topic, &s.terms
	r.replica.PopTerms(r.Group, name, terms)
	if terms.Topic.Name == "" {
		return topics.NotFound(name)
	}
	who, err := r.who.Current()
	if err != nil {
		return err
	}
	if s.retries {
		who = who.Quiet()
	}
	if err := cmp.Or(who.MayBeIn(r.Group), who.MayRead(name), r.opts.Groups.CheckStatus(terms.Group)); err != nil {
		return err
	}
	switch {
	case terms.Topic.Perm&message.PermRead == 0:
		return message.Errorf(message.Forbidden, "topic %s may not be read", name)
	case !terms.Group.Settings.Consume:
		return message.Errorf(message.Forbidden, "group %s may not consume", r.Group)
	case !s.retries && (r.Queue < AllQueues || int(r.Queue) >= len(terms.Queues)):
		return message.Errorf(message.Invalid, "topic %s has %d queues to read, so no queue %d", name, len(terms.Queues), r.Queue)
	}
	if s.flow == nil {
		s.flow = r.opts.Traffic.Pulling(name, r.Group, 0, "")
		if !s.retries {
			s.filter, err = r.consumer.reader.Filter(r.Group, name, r.Subscription)
		}
	}
	if err == nil && !s.retries {
		s.rivals, err = r.consumer.reader.Rivals(r.Group, name)
	}
	return err
}

// isForRival reports whether a message is one that only other members want.
func (s *source) isForRival(properties message.Properties) bool {
	return s.rivals != nil && s.filter.Match != nil && !s.filter.Match(properties) && s.rivals(properties)
}

// submit makes a plan, and submits it unless it is empty.
func (r *receive) submit(s *source) (p *plan, err error) {
	// It waits for a repair out here, where it keeps no other receive from planning.
	err = r.replica.Log().ReadWhole(func() error {
		s.line.mu.Lock()
		defer s.line.mu.Unlock()
		s.settled = s.line.nextSettled()
		if err := r.readStartedTerms(s); err != nil {
			return err
		}
		if p = r.makePlan(s); len(p.parts) == 0 {
			return p.obstacle
		}
		r.keepHolder()
		s.line.note(p)
		// In a lane, so that it does not part the messages around it.
		p.wait = r.start(topics.Lane(s.line.topic, AllQueues), p.encode(make(fsm.Commands, 0, 512)))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// start is raftlog.Leadership.Start in a lane.
func (p *Popping) start(lane raftlog.Lane, commands fsm.Commands) (wait func() ([]fsm.Result, error)) {
	var results []fsm.Result
	var err error
	done := make(chan struct{})
	p.submitIn(lane, commands, func(r []fsm.Result, e error) {
		results, err = r, e
		close(done)
	})
	return func() ([]fsm.Result, error) {
		<-done
		return results, err
	}
}

func (p *Popping) submitIn(lane raftlog.Lane, commands fsm.Commands, done raftlog.WaiterFunc) {
	p.lead.Submit(lane, len(commands), func(c fsm.Commands) fsm.Commands { return append(c, commands...) }, done)
}

// readStartedTerms is readTerms, after which the group has a cursor in every queue.
func (r *receive) readStartedTerms(s *source) error {
	for {
		if err := r.readTerms(s); err != nil {
			return err
		}
		if !slices.ContainsFunc(s.terms.Queues, func(q fsm.PopQueue) bool { return !q.Started }) {
			return nil
		}
		if err := r.startCursors(s); err != nil {
			return err
		}
	}
}

// startCursors starts a new group where a pull consumer would start.
func (r *receive) startCursors(s *source) error {
	change := fsm.StartPop{Group: r.Group, Topic: s.line.topic, Created: s.terms.Created, Offsets: map[int32]int64{}}
	for id, q := range s.terms.Queues {
		if q.Started {
			continue
		}
		start, err := r.consumer.reader.GroupOffset(r.who, fsm.GroupQueue{Group: r.Group, Topic: change.Topic, Queue: int32(id)}, true)
		if err != nil {
			return err
		}
		if !start.Settled && !r.FromFirst && !s.retries {
			start.Offset = q.Max
		}
		change.Offsets[int32(id)] = start.Offset
	}
	if err := r.opts.Groups.ReserveOffsets(r.who, r.Group, change.Topic, slices.Collect(maps.Keys(change.Offsets))...); err != nil {
		return err
	}
	if err := r.reserve(r.who, r.Group, len(change.Offsets)*cursorMemory); err != nil {
		return err
	}
	return raftlog.Repeatable(r.lead.Change(change))
}
