package fsm

import (
	"maps"
)

// Holder is the owner of a queue's lock.
type Holder struct {
	ClientID string `json:"clientId"`
	// Renewed is the index of the entry that last granted the lock.
	Renewed uint64 `json:"renewed"`
}

// Lock grants or renews each of the locks that is free, expired or the client's own.
type Lock struct {
	Group    string      `json:"group"`
	ClientID string      `json:"clientId"`
	Queues   []QueueName `json:"queues"`
	// Expired is an index that was applied a whole lock lifetime ago. Measuring
	// age in entries keeps wall clocks, and their jumps, out of the decision.
	Expired uint64 `json:"expired"`
}

func (Lock) kind() kind { return kindLock }

func (c Lock) apply(a *applier) Outcome {
	g, granted := a.group(c.Group), false
	for _, q := range c.Queues {
		holder, held := g.Locks[q.Topic][q.QueueID]
		if a.Queue(q.Topic, q.QueueID) == nil || held && holder.ClientID != c.ClientID && holder.Renewed > c.Expired {
			continue
		}
		g = a.groupIn(c.Group, q.Topic)
		if g.Locks[q.Topic] == nil {
			g.Locks[q.Topic] = map[int32]Holder{}
		}
		g.Locks[q.Topic][q.QueueID], granted = Holder{ClientID: c.ClientID, Renewed: a.Index}, true
	}
	return doneIf(granted)
}

// Unlock frees those of the locks that the client holds.
type Unlock struct {
	Group    string      `json:"group"`
	ClientID string      `json:"clientId"`
	Queues   []QueueName `json:"queues"`
}

func (Unlock) kind() kind { return kindUnlock }

func (c Unlock) apply(a *applier) Outcome {
	if a.Groups[c.Group] == nil {
		return Unchanged
	}
	g, freed := a.group(c.Group), false
	for _, q := range c.Queues {
		if holder, held := g.Locks[q.Topic][q.QueueID]; held && holder.ClientID == c.ClientID {
			delete(a.groupIn(c.Group, q.Topic).Locks[q.Topic], q.QueueID)
			freed = true
		}
	}
	maps.DeleteFunc(g.Locks, func(_ string, locks map[int32]Holder) bool { return len(locks) == 0 })
	return doneIf(freed)
}
