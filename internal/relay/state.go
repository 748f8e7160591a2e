package relay

import "slices"

// state is where a connection stands with its link to a leader. In every state but
// flowing, the requests that arrive are held. A change of leader usually goes
// flowing, broken, unlinked, paused, resuming, flowing.
type state uint8

const (
	// unlinked has no link.
	unlinked state = iota
	// paused has a link that is new, or whose leader is in doubt, or the client is leaving.
	paused
	// resuming is sending what was held. The reader waits, so as not to outrun that.
	resuming
	// flowing has the reader hand each request straight to the link.
	flowing
	// broken has a link that failed or turned a request away. It is kept until it owes no outcome.
	broken
	// closed is the end. Nothing is held any more.
	closed
)

// transitions lists the states that can follow each.
var transitions = [...][]state{
	unlinked: {paused, closed},
	paused:   {resuming, flowing, broken, unlinked, closed},
	resuming: {flowing, paused, broken, closed},
	flowing:  {paused, broken, closed},
	broken:   {unlinked, closed},
	closed:   {},
}

// moveTo makes a transition, if the present state has it. So a link that is broken
// stays broken, and a connection that is closed stays closed, whatever is learnt later.
func (s *state) moveTo(next state) {
	if slices.Contains(transitions[*s], next) {
		*s = next
	}
}

// pause stops the use of the link, if there is one.
func (s *state) pause() {
	if *s != unlinked {
		s.moveTo(paused)
	}
}

// parting is why a connection is ending. It can begin in any state, and the connection
// then never flows again: what is held is sent, and EndSession after it.
type parting uint8

const (
	staying parting = iota
	hungUp          // by the client
	dismissed
)
