package fsm

// Change is a command that is rare enough to be logged as JSON. Its field names
// and its kind are part of the format.
type Change interface {
	kind() kind
	apply(*applier) Outcome
}

const (
	kindPutTopic kind = 32 + iota
	kindDeleteTopic
	kindPutGroup
	kindDeleteGroup
	kindJoin
	kindLeave
	kindLock
	kindUnlock
	kindChecked
	kindRetain
	kindSetNodes
	kindSetFilterServer
	kindRegisterBroker
	kindUnregisterBroker
	kindDeleteRoute
	kindSetWritable
	kindSetKV
	kindResetOffsets
	kindFinishReset
	kindChangeAccounts
)

const (
	kindLimitPending kind = 80 + iota
	kindAdoptPending
	kindSweepPending
	kindRestored
	kindFollow
	kindRewindOffsets
	kindPruneCheckpoints
)

const (
	kindStartPop kind = 96 + iota
	kindAdvancePopClock
	kindExpireOffsets
	kindSetConsumeMode
)

var newChange = map[kind]func() Change{
	kindPutTopic:         func() Change { return new(PutTopic) },
	kindDeleteTopic:      func() Change { return new(DeleteTopic) },
	kindPutGroup:         func() Change { return new(PutGroup) },
	kindDeleteGroup:      func() Change { return new(DeleteGroup) },
	kindJoin:             func() Change { return new(Join) },
	kindLeave:            func() Change { return new(Leave) },
	kindLock:             func() Change { return new(Lock) },
	kindUnlock:           func() Change { return new(Unlock) },
	kindChecked:          func() Change { return new(Checked) },
	kindRetain:           func() Change { return new(Retain) },
	kindSetNodes:         func() Change { return new(SetNodes) },
	kindSetFilterServer:  func() Change { return new(SetFilterServer) },
	kindRegisterBroker:   func() Change { return new(RegisterBroker) },
	kindUnregisterBroker: func() Change { return new(UnregisterBroker) },
	kindDeleteRoute:      func() Change { return new(DeleteRoute) },
	kindSetWritable:      func() Change { return new(SetWritable) },
	kindSetKV:            func() Change { return new(SetKV) },
	kindResetOffsets:     func() Change { return new(ResetOffsets) },
	kindFinishReset:      func() Change { return new(FinishReset) },
	kindChangeAccounts:   func() Change { return new(ChangeAccounts) },
	kindLimitPending:     func() Change { return new(LimitPending) },
	kindAdoptPending:     func() Change { return new(AdoptPending) },
	kindSweepPending:     func() Change { return new(SweepPending) },
	kindRestored:         func() Change { return new(Restored) },
	kindFollow:           func() Change { return new(Follow) },
	kindPruneCheckpoints: func() Change { return new(PruneCheckpoints) },
	kindRewindOffsets:    func() Change { return new(RewindOffsets) },
	kindChargeDisk:       func() Change { return new(ChargeDisk) },
	kindRaiseLevel:       func() Change { return new(RaiseLevel) },
	kindStartPop:         func() Change { return new(StartPop) },
	kindAdvancePopClock:  func() Change { return new(AdvancePopClock) },
	kindExpireOffsets:    func() Change { return new(ExpireOffsets) },
	kindSetConsumeMode:   func() Change { return new(SetConsumeMode) },
}

// Change adds a change.
func (c Commands) Change(change Change) Commands {
	c, start := c.begin(change.kind())
	return append(c, marshal(change)...).end(start)
}

// Encode returns changes as commands.
func Encode(changes ...Change) (c Commands) {
	for _, change := range changes {
		c = c.Change(change)
	}
	return c
}

func doneIf(changed bool) Outcome {
	if changed {
		return Done
	}
	return Unchanged
}
