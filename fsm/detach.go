package fsm

// Detach returns the commands that fit the state for a new group: they forget
// who was connected to the old one, so that no client is routed there and no
// queue waits for a consumer that is gone. Messages, topics and offsets stay,
// and every queue starts a new life.
func (r *Replica) Detach() (commands Commands, err error) {
	commands = Encode(SetNodes{}, Restored{})
	first, s := r.log.First(), r.snapshot()
	for name, group := range s.Groups {
		for id := range group.Members {
			commands = commands.Change(Leave{Group: name, ClientID: id})
		}
	}
	for name, group := range s.Routes.Brokers {
		for addr := range group.Members {
			commands = commands.Change(UnregisterBroker{Name: name, Addr: addr})
		}
	}
	for _, addr := range s.Routes.FilterServers {
		commands = commands.Change(SetFilterServer{Addr: addr})
	}
	if s.SegmentAfter(-1).First >= first {
		return commands, nil
	}

	// The replica started from a base and never got as far as the Retain that made
	// it one. So its state still lists segments that it does not have.
	_, base, err := r.Base()
	if err != nil {
		return nil, err
	}
	retain := Retain{Through: base.Sealed[len(base.Sealed)-1].First, Minimums: base.queueEnds(), AtBase: true}
	s.Pending.Before(base.Open.Position, func(h Handle, _ Location) bool {
		commands = commands.Cancel(h)
		return true
	})
	return commands.Change(retain), nil
}
