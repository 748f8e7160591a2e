package bench

import (
	"iter"
	"time"
)

// Pace yields, from now on, rate times a second: a count, and the time since epoch at which it was due.
// It never yields early, and skips nothing if it or its caller is late.
func Pace(epoch time.Time, rate int) iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		for i, first := 0, time.Since(epoch); ; i++ {
			due := first + time.Duration(float64(i)/float64(rate)*float64(time.Second))
			time.Sleep(due - time.Since(epoch))
			if !yield(i, due) {
				return
			}
		}
	}
}

// startPaced sends on each line in turn, without waiting for replies.
func (r *run) startPaced(targets []target, lines [][]*line) {
	var senders []*sender
	for i, t := range targets {
		for _, l := range lines[i] {
			s := newSender(r, t)
			s.line, s.turn = l, len(senders)
			senders = append(senders, s)
		}
	}
	r.served.Go(func() {
		for i, due := range Pace(r.epoch, r.Rate) {
			if r.stopped.Load() {
				return
			}
			senders[i%len(senders)].send(due)
		}
	})
}
