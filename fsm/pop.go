package fsm

// A group that consumes by POP has a cursor in each queue, and a table of the messages before
// the cursor that it has not acknowledged. All others before the cursor are done with. The
// group's offset, which pulls share, is the lowest of these.
//
// Times are in ms on the POP clock. A leader continues it from the highest reading in the log
// by its own monotonic clock, so it never runs faster than real time, and neither a wall
// clock nor a failover shortens an invisible time.

// PopTotals is what is known of POP in all groups together.
type PopTotals struct {
	// Clock is the highest reading in the log, and HiddenUntil the latest time that a message was given.
	Clock       int64 `json:"clock"`
	HiddenUntil int64 `json:"hiddenUntil"`
	// InFlight counts the unacknowledged messages, and KeptBytes is the size of their copies: see Commands.Keep.
	InFlight  int64 `json:"inFlight"`
	KeptBytes int64 `json:"keptBytes"`
}

// count adds a table to the totals, or with a sign of -1 takes it out.
func (p *PopTotals) count(t *popTable, sign int64) {
	p.InFlight += sign * t.inFlight
	p.KeptBytes += sign * t.keptBytes
}

// popTable returns a group's table in a queue, or nil.
func (s *replicaState) popTable(at GroupQueue) *popTable {
	return s.groupOrNone(at.Group).Popped[at.Topic][at.Queue]
}

// changeTable lets change alter a table that exists, and brings the group's offset and the totals in line.
func (a *applier) changeTable(at GroupQueue, change func(*popTable)) {
	g := a.groupIn(at.Group, at.Topic)
	t := g.Popped[at.Topic][at.Queue]
	if t.generation != a.generation {
		t = t.clone(a.generation)
		g.Popped[at.Topic][at.Queue] = t
	}
	a.Pop.count(t, -1)
	change(t)
	a.Pop.count(t, +1)
	g.Offsets[at.Topic][at.Queue] = t.lowest()
}

// wakeReceivers ends the wait of those who receive from a queue's topic.
func (a *applier) wakeReceivers(at GroupQueue) { a.Queue(at.Topic, at.Queue).topicWake.notify() }

// StartPop gives a group a cursor in some queues: at its offset or, where it has none, at the
// one named. It also stands for a consumer's following a reset.
type StartPop struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	// Created is that of the topic's first queue, which tells it from an earlier topic of its name.
	Created uint64          `json:"created"`
	Offsets map[int32]int64 `json:"offsets"`
}

func (StartPop) kind() kind { return kindStartPop }

func (c StartPop) apply(a *applier) Outcome {
	if first := a.Queue(c.Topic, 0); first == nil || first.Created != c.Created {
		return NoQueue
	}
	g := a.groupIn(c.Group, c.Topic)
	for id, offset := range c.Offsets {
		if a.Queue(c.Topic, id) == nil {
			continue
		}
		delete(g.Resets[c.Topic], id)
		if _, stored := g.storedOffset(c.Topic, id); !stored {
			a.setOffset(g, c.Topic, id, offset)
		}
		if g.Popped[c.Topic][id] == nil {
			put(&g.Popped, c.Topic, id, newPopTable(g.Offsets[c.Topic][id], a.generation))
		}
	}
	if len(g.Resets[c.Topic]) == 0 {
		g.endResets(c.Topic)
	}
	return Done
}

func put[V any](byTopic *map[string]map[int32]V, topic string, queue int32, value V) {
	if *byTopic == nil {
		*byTopic = map[string]map[int32]V{}
	}
	if (*byTopic)[topic] == nil {
		(*byTopic)[topic] = map[int32]V{}
	}
	(*byTopic)[topic][queue] = value
}

// resetPop forgets what a group has in flight in a queue, and puts its cursor, if it has one, at an offset.
func (a *applier) resetPop(g *Group, topic string, queue int32, offset int64) {
	if t := g.Popped[topic][queue]; t != nil {
		a.Pop.count(t, -1)
		g.Popped[topic][queue] = newPopTable(offset, a.generation)
		a.wakeReceivers(GroupQueue{Topic: topic, Queue: queue})
	}
}

// endPop forgets a group's cursors in a topic.
func (a *applier) endPop(g *Group, topic string) {
	for _, t := range g.Popped[topic] {
		a.Pop.count(t, -1)
	}
	delete(g.Popped, topic)
}

// maxSettledByCommit bounds the work of one pull consumer's commit. Its next one goes on from there.
const maxSettledByCommit = 16384

// commitPopped stores a pull consumer's offset in a queue where its group has a cursor. An offset
// behind the group's is Stale: it is from before the switch to POP, and would bring back what was acknowledged.
func (a *applier) commitPopped(g *Group, at GroupQueue, offset int64) Outcome {
	switch t := g.Popped[at.Topic][at.Queue]; {
	case offset < g.Offsets[at.Topic][at.Queue]:
		return Stale
	case offset >= t.next:
		a.Pop.count(t, -1)
		delete(g.Popped[at.Topic], at.Queue)
		a.setOffset(g, at.Topic, at.Queue, offset)
	default:
		a.changeTable(at, func(t *popTable) {
			for settled := 0; t.lowest() < offset && settled < maxSettledByCommit; settled++ {
				t.remove(t.lowest())
			}
		})
		// The consumer has yet to skip what is acknowledged from its offset on.
		g.Offsets[at.Topic][at.Queue] = min(offset, g.Offsets[at.Topic][at.Queue])
	}
	a.wakeReceivers(at)
	return Done
}

// AdvancePopClock logs a reading of the POP clock, so that the time up to it outlives the leader.
type AdvancePopClock struct {
	Now int64 `json:"now"`
}

func (AdvancePopClock) kind() kind { return kindAdvancePopClock }

func (c AdvancePopClock) apply(a *applier) Outcome {
	later := c.Now > a.Pop.Clock
	a.Pop.Clock = max(a.Pop.Clock, c.Now)
	return doneIf(later)
}

// ExpireOffsets takes messages out of their queues ahead of the Retain that drops them. No more of
// them come into flight after it, so the leader can keep those that are.
type ExpireOffsets struct {
	// Minimums is as in Retain.
	Minimums map[uint32]int64 `json:"minimums"`
}

func (ExpireOffsets) kind() kind { return kindExpireOffsets }

func (c ExpireOffsets) apply(a *applier) Outcome {
	a.raiseMinimums(c.Minimums)
	return Done
}

// ConsumeMode is how a group's push consumers over remoting are to consume a topic.
type ConsumeMode struct {
	Pop bool `json:"pop"`
	// Shared, if above zero, narrows each consumer to its own queues and those of so many others.
	Shared int32 `json:"shared,omitempty"`
}

// SetConsumeMode sets a group's mode in a topic.
type SetConsumeMode struct {
	Group string      `json:"group"`
	Topic string      `json:"topic"`
	Mode  ConsumeMode `json:"mode"`
}

func (SetConsumeMode) kind() kind { return kindSetConsumeMode }

func (c SetConsumeMode) apply(a *applier) Outcome {
	if a.Topics[c.Topic] == nil {
		return NoQueue
	}
	g := a.group(c.Group)
	if !c.Mode.Pop {
		delete(g.Modes, c.Topic)
		return Done
	}
	if g.Modes == nil {
		g.Modes = map[string]ConsumeMode{}
	}
	g.Modes[c.Topic] = c.Mode
	a.uses(g, c.Topic)
	return Done
}
