package popping

import (
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
)

// A message that is renewed has its holder in the log, and is hidden for maxRenewal at once. Only its
// end is logged after that: the leader releases it when the holder leaves or falls silent. A new
// leader gives every holder that the log names a whole grace period.
//
// A living consumer would thus keep for hours the messages of a reply that it never got. So
// they are hidden for the grace period only, until the same connection confirms the reply: by asking
// for the next, or by being heard a while later. Most are acknowledged before that, and cost no write.

const (
	maxRenewal = 3 * time.Hour
	// crossingTime is longer than a reply and a request take to pass each other.
	crossingTime = time.Second
	// renewalDelay is how long after a confirmation its connection must still be open.
	renewalDelay = 50 * time.Millisecond
	// leavingTime lets a client's last acknowledgements arrive.
	leavingTime = time.Second
	// deliveryMemory is the size of an fsm.Delivery.
	deliveryMemory = 56
)

// holders is the clients that renew or name their attempts. Times are on the POP clock.
type holders struct {
	mu   sync.Mutex
	byID map[uint64]*holder
}

// holder is one client in one group.
type holder struct {
	id      uint64
	group   string
	expires int64
	left    bool
	// attempts is its receives that are in progress, or whose messages are not renewed yet.
	attempts []*attempt
	// notes is charged for it, unless it was adopted.
	notes *admission.Allowance
}

// attempt is one receive of a holder.
type attempt struct {
	holder  *holder
	receipt int32
	topic   string
	queue   int32
	renew   bool
	// consumer is nil if an earlier leader served it.
	consumer   *Consumer
	deliveries []fsm.Delivery
	// sent and confirmed are zero until then.
	sent, confirmed int64
	// deadline is when its client stops waiting. What is heard later does not show that the reply was taken.
	deadline int64
	// repeated says that its client has given up on it.
	repeated bool
	// charged is what it takes of its consumer's notes.
	charged int
}

func holderID(who access.Principal, group, clientID string) uint64 {
	return digest(group, who.Account().Own(clientID))
}

// renewedFor returns the Holder of the receive's messages.
func (r *receive) renewedFor() uint64 {
	if r.Renew {
		return r.attempt.holder.id
	}
	return 0
}

// adoptHolders runs before any request.
func (p *Popping) adoptHolders(flight fsm.Flight) {
	now := p.now()
	expires := after(now, p.opts.RenewalGrace)
	for m := range flight.All {
		if m.Holder == 0 || m.Until <= now {
			continue
		}
		h := p.holders.byID[m.Holder]
		if h == nil {
			h = &holder{id: m.Holder, group: flight.Group, expires: expires}
			p.holders.byID[h.id] = h
		}
		if m.Until > expires {
			continue
		}
		// Its reply may be lost, so it is kept for a repeat.
		if n := len(h.attempts); n == 0 || h.attempts[n-1].receipt != m.Receipt {
			h.attempts = append(h.attempts, &attempt{holder: h, receipt: m.Receipt, sent: now})
		}
		last := h.attempts[len(h.attempts)-1]
		last.deliveries = append(last.deliveries, flight.Delivery(m))
	}
}

// Heard keeps a client's messages renewed.
func (c *Consumer) Heard(who access.Principal, group, clientID string) {
	p := c.popping
	p.holders.mu.Lock()
	defer p.holders.mu.Unlock()
	if h := p.holders.byID[holderID(who, group, clientID)]; h != nil && !h.left && who.Quiet().MayBeIn(group) == nil {
		p.hear(h, c, func(*attempt) bool { return false })
	}
}

// hear also confirms the replies that c has sent, if they are old enough or answered. The caller holds the lock.
func (p *Popping) hear(h *holder, c *Consumer, answered func(*attempt) bool) {
	now := p.now()
	h.expires = after(now, p.opts.RenewalGrace)
	for _, a := range h.attempts {
		if a.consumer == c && a.sent != 0 && a.confirmed == 0 && now < a.deadline && (now >= after(a.sent, crossingTime) || answered(a)) {
			a.confirmed = now
		}
	}
}

// Release ends the renewal of a client that leaves.
func (p *Popping) Release(who access.Principal, group, clientID string) error {
	if err := who.MayBeIn(group); err != nil {
		return err
	}
	p.holders.mu.Lock()
	defer p.holders.mu.Unlock()
	if h := p.holders.byID[holderID(who, group, clientID)]; h != nil {
		h.expires, h.left = min(h.expires, after(p.now(), leavingTime)), true
	}
	return nil
}

// beginAttempt returns what the client was sent under the same attempt ID.
func (r *receive) beginAttempt() (lost []fsm.Delivery, err error) {
	if !r.Renew && r.AttemptID == "" {
		return nil, nil
	}
	r.holders.mu.Lock()
	defer r.holders.mu.Unlock()
	id, notes := holderID(r.who, r.Group, r.ClientID), r.consumer.reader.Notes()
	h := r.holders.byID[id]
	if h == nil {
		if !notes.Take(admission.NoteMemory) {
			return nil, message.Errorf(message.Busy, "the node has no memory for more client IDs of this connection")
		}
		h = &holder{id: id, group: r.topic.line.group, notes: notes}
		r.holders.byID[id] = h
	}
	h.left = false
	h.dropAttempts(func(a *attempt) bool {
		if a.receipt == r.receipt {
			lost, a.repeated = append(lost, a.deliveries...), true
		}
		return a.repeated
	})
	r.hear(h, r.consumer, func(a *attempt) bool { return a.topic == r.Topic && a.queue == r.Queue })
	r.attempt = &attempt{holder: h, receipt: r.receipt, topic: r.topic.line.topic, queue: r.Queue, renew: r.Renew, consumer: r.consumer, deadline: fsm.Never}
	if r.Patience != 0 {
		r.attempt.deadline = after(r.now(), r.Patience)
	}
	h.attempts = append(h.attempts, r.attempt)
	return lost, nil
}

// keepHolder gives the holder a grace period for the messages that it is about to get.
func (r *receive) keepHolder() {
	if r.attempt == nil {
		return
	}
	r.holders.mu.Lock()
	defer r.holders.mu.Unlock()
	h := r.attempt.holder
	if h.left {
		return
	}
	// It may have expired during the hold, and another receive may have made it anew.
	if successor := r.holders.byID[h.id]; successor != nil && successor != h {
		h, r.attempt.holder = successor, successor
		h.attempts = append(h.attempts, r.attempt)
	}
	r.holders.byID[h.id], h.expires = h, after(r.now(), r.opts.RenewalGrace)
}

// sending notes a reply, and reports whether the client still waits for it.
func (r *receive) sending(picks []pick) bool {
	a := r.attempt
	if a == nil {
		return true
	}
	r.holders.mu.Lock()
	defer r.holders.mu.Unlock()
	if a.repeated || a.holder.left {
		return false
	}
	a.sent, a.deliveries = r.now(), make([]fsm.Delivery, len(picks))
	for i, pick := range picks {
		a.deliveries[i] = pick.Delivery
	}
	if size := admission.NoteMemory + len(picks)*deliveryMemory; r.consumer.reader.Notes().Take(size) {
		a.charged = size
	} else {
		a.confirmed = a.sent // it cannot be kept for long
	}
	return true
}

func (r *receive) endAttempt() {
	if r.attempt == nil {
		return
	}
	r.holders.mu.Lock()
	defer r.holders.mu.Unlock()
	if r.attempt.sent == 0 {
		r.attempt.holder.dropAttempts(func(a *attempt) bool { return a == r.attempt })
	}
}

func (h *holder) dropAttempts(drop func(*attempt) bool) {
	h.attempts = slices.DeleteFunc(h.attempts, func(a *attempt) bool {
		dropped := drop(a)
		if dropped && a.charged > 0 {
			a.consumer.reader.Notes().Return(a.charged)
		}
		return dropped
	})
}

// repeat hides anew those messages of a lost reply that are still hidden, and returns them.
func (r *receive) repeat(lost []fsm.Delivery) (picks []pick, err error) {
	var commands fsm.Commands
	now := r.now()
	for _, d := range lost {
		m, outcome := r.replica.Standing(d)
		location, err := r.replica.Locate(d.GroupQueue, d.Offset)
		if outcome == fsm.Done && err == nil && !m.Suspended && m.Until > now && len(picks) < fsm.MaxDelivered {
			picks = append(picks, pick{Delivery: d, location: location, attempt: m.Attempts})
			commands = commands.Hide(d, fsm.Hiding{Now: now, Until: after(now, r.Invisible), Holder: r.renewedFor(), Renew: true})
		}
	}
	if len(picks) == 0 {
		return nil, nil
	}
	results, err := r.lead.Do(commands)
	granted := picks[:0]
	for i, result := range results {
		if result.Outcome == fsm.Done {
			granted = append(granted, picks[i])
		}
	}
	return granted, err
}

// renewConfirmed renews what is left of the replies that are confirmed, and forgets those that never will be.
func (p *Popping) renewConfirmed() {
	var confirmed []*attempt
	now := p.now()
	p.holders.mu.Lock()
	for _, h := range p.holders.byID {
		h.dropAttempts(func(a *attempt) bool {
			if a.confirmed != 0 && now >= after(a.confirmed, renewalDelay) && !a.consumer.limits.Gone() {
				confirmed = append(confirmed, a)
				return true
			}
			return a.sent != 0 && now >= after(a.sent, p.opts.RenewalGrace)
		})
	}
	p.holders.mu.Unlock()

	// If a write fails, the messages return after the grace period.
	entry := p.opts.Pending.Writer()
	for _, a := range confirmed {
		for _, d := range a.deliveries {
			if m, outcome := p.replica.Standing(d); a.renew && outcome == fsm.Done && m.Holder == a.holder.id {
				_ = entry.Add(entry.Commands.Hide(d, fsm.Hiding{Now: now, Until: after(now, maxRenewal), Holder: m.Holder, Renew: true}))
			}
		}
	}
	_ = entry.Flush()
}

// releaseSilent makes the messages due whose holders have left or fallen silent.
func (p *Popping) releaseSilent() {
	gone, groups, now := map[uint64]*holder{}, map[string]bool{}, p.now()
	p.holders.mu.Lock()
	for id, h := range p.holders.byID {
		if now >= h.expires {
			gone[id], groups[h.group] = h, true
			delete(p.holders.byID, id)
			h.dropAttempts(func(a *attempt) bool { return a.sent != 0 })
			if h.notes != nil {
				h.notes.Return(admission.NoteMemory)
				h.notes = nil
			}
		}
	}
	if len(gone) == 0 || p.replica.PopTotals().InFlight == 0 {
		p.holders.mu.Unlock()
		return
	}
	flights := p.replica.Flights() // before a holder can return and get more
	p.holders.mu.Unlock()

	var err error
	entry := p.opts.Pending.Writer()
	for flight := range flights {
		for m := range flight.All {
			if !groups[flight.Group] || err != nil {
				break
			}
			if gone[m.Holder] != nil && m.Until > now {
				err = entry.Add(entry.Commands.Hide(flight.Delivery(m), fsm.Hiding{Now: now, Until: now, Holder: m.Holder}))
			}
		}
	}
	if err == nil && entry.Flush() == nil {
		return
	}
	p.holders.mu.Lock()
	defer p.holders.mu.Unlock()
	for id, h := range gone {
		if p.holders.byID[id] == nil { // the next round tries again
			p.holders.byID[id] = h
		}
	}
}
