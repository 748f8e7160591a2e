package relay

import (
	"math"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// retryInterval paces the attempts to reach a leader, and the expiry of held requests.
	retryInterval = 20 * time.Millisecond
	flushTimeout  = time.Second
)

// steering is what moves one client from leader to leader.
type steering struct {
	*client
	// stopped is when the link ceased to be that of the current leader.
	stopped time.Time
	// opened is when a link to the leader of openedTerm was last tried.
	opened     time.Time
	openedTerm uint64
	// deadline, once the client is parting, is when to stop waiting for a leader.
	deadline time.Time
}

// steer runs only while something waits, so a quiet connection has no goroutine for it.
func (s *steering) steer() {
	for running := true; running; {
		busy, done := s.step(s.server.Group.View())
		if done {
			break
		}
		if !busy {
			resting := s.rest()
			if resting {
				return
			}
		}
		select {
		case <-s.wake:
		case <-time.After(retryInterval):
		case <-s.server.Group.Done():
			running = false
		}
	}
	s.finish()
}

// rest ends the goroutine, unless it has been signalled since it last looked.
func (s *steering) rest() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steered = len(s.wake) > 0
	return !s.steered
}

// step does what the view calls for. It reports whether anything is left waiting,
// and whether the connection is at its end.
func (s *steering) step(v *raftlog.View) (busy, done bool) {
	s.noticeParting()
	s.expire() // first, or a request that is bounced again and again would never expire
	usable := s.checkLink(v)
	if s.link != nil && !usable {
		s.retire(v)
	}
	if s.link == nil && v.Leader != "" && s.wantsLeader() {
		s.connect(v)
		usable = s.checkLink(v)
	}
	if usable {
		s.stopped = time.Time{}
		s.resume()
	}

	s.mu.Lock()
	out, held := s.out, len(s.held)
	s.mu.Unlock()
	if !s.deadline.IsZero() {
		return true, out+held == 0 || time.Now().After(s.deadline)
	}
	return held > 0 || !s.stopped.IsZero() || s.link == nil && v.Leader != "" && s.wantsLeader(), false
}

// noticeParting queues the request that tells the leader, behind all others.
func (s *steering) noticeParting() {
	s.mu.Lock()
	parting := s.parting
	s.mu.Unlock()
	if parting == staying || !s.deadline.IsZero() {
		return
	}
	s.deadline = time.Now().Add(raftlog.Patience)
	if s.link != nil || parting == hungUp && len(s.edge.Replay()) > 0 {
		end := remoting.NewCommand(remoting.EndSession, remoting.Text("closed", strconv.FormatBool(parting == hungUp)))
		s.mu.Lock()
		s.hold(&request{Command: end, client: s.client, order: math.MaxUint64, own: true})
		s.mu.Unlock()
	}
}

func (s *steering) wantsLeader() bool {
	s.mu.Lock()
	held, parting := len(s.held), s.parting
	s.mu.Unlock()
	return held > 0 || parting == staying && len(s.edge.Replay()) > 0
}

// checkLink reports whether the link leads to the view's leader, and if not stops its use.
func (s *steering) checkLink(v *raftlog.View) (usable bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == unlinked {
		return false
	}
	select {
	case <-s.link.failed():
		s.state.moveTo(broken)
	default:
	}
	if !s.link.serves(v) {
		s.state.pause()
		return false
	}
	return s.state != broken
}

// retire drops the link once it owes nothing. A leader that steps down answers
// everything by itself, so only one that fell silent is cut off without waiting.
func (s *steering) retire(v *raftlog.View) {
	if s.stopped.IsZero() {
		s.stopped = time.Now()
	}
	s.mu.Lock()
	out, failed := s.out, s.state == broken
	s.mu.Unlock()
	replaced := v.Leader != "" && v.Term > s.link.term()
	overdue := time.Since(s.stopped) >= raftlog.Patience
	switch {
	case out == 0 && (failed || replaced || overdue):
		s.link.close()
		s.stopped = time.Time{}
		s.mu.Lock()
		s.link = nil
		s.state.moveTo(unlinked)
		s.mu.Unlock()
	case overdue || replaced && v.Silent == s.link.term():
		s.link.close()
	}
}

func (s *steering) connect(v *raftlog.View) {
	if v.Term == s.openedTerm && time.Since(s.opened) < retryInterval {
		return
	}
	s.opened, s.openedTerm = time.Now(), v.Term
	link := s.open(v)
	if link == nil {
		return
	}
	replay := s.edge.Replay()
	s.mu.Lock()
	s.link, s.out = link, len(replay)
	s.state.moveTo(paused)
	s.mu.Unlock()
	for _, command := range replay {
		s.link.send(&request{Command: command, client: s.client, own: true})
	}
}

// resume sends what was held, and then lets the reader use the link directly.
func (s *steering) resume() {
	for {
		s.mu.Lock()
		if s.state == broken || len(s.held) == 0 {
			if s.parting == staying {
				s.state.moveTo(flowing)
			} else {
				s.state.pause()
			}
			s.readable.Broadcast()
			s.mu.Unlock()
			return
		}
		s.state.moveTo(resuming)
		size := s.heldBytes
		s.forward(size) // a send may block
		held := s.takeHeld(func(*request) bool { return true })
		s.out += len(held)
		s.mu.Unlock()
		for _, r := range held {
			s.link.send(r)
		}
		s.forward(-size)
	}
}

func (s *steering) finish() {
	defer s.finished.Done()
	s.leave(dismissed)
	if s.link != nil {
		s.link.close()
	}
	s.mu.Lock()
	s.state.moveTo(closed)
	held := s.takeHeld(func(*request) bool { return true })
	s.mu.Unlock()
	for _, r := range held {
		r.giveUp()
	}
	timeout := time.AfterFunc(flushTimeout, s.Terminal.Close)
	defer timeout.Stop()
	s.Flush()
	s.Terminal.Close()
}
