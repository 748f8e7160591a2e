package admission

import "sync/atomic"

// Slots is a semaphore that takes no lock unless it is full, which is why every pull
// passes this one and not x/sync's.
type Slots struct {
	wanted atomic.Int32
	handed chan struct{} // the slots handed on to a waiter
}

// NewSlots returns a semaphore of n slots.
func NewSlots(n int) *Slots { return &Slots{handed: make(chan struct{}, n)} }

// Acquire waits for a slot.
func (s *Slots) Acquire() {
	wanted := int(s.wanted.Add(1))
	if wanted > cap(s.handed) {
		<-s.handed
	}
}

// Release gives a slot back.
func (s *Slots) Release() {
	wanted := int(s.wanted.Add(-1))
	if wanted >= cap(s.handed) {
		s.handed <- struct{}{}
	}
}
