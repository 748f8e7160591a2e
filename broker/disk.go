package broker

import (
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/remoting"
)

const diskInterval = 250 * time.Millisecond

// diskBudget is how many more bytes of messages the disk can take. The reserve
// beyond it lets offsets, timers and retention itself go on committing.
type diskBudget struct{ left atomic.Int64 }

func (d *diskBudget) take(size int) error {
	if d.left.Add(-int64(size)) < 0 {
		d.left.Add(int64(size))
		return remoting.Errorf(remoting.ServiceNotAvailable, "the broker's disk is full: nothing was stored")
	}
	return nil
}

func (l *leader) measureDisk() {
	free, err := l.replica.Log().Free()
	if err != nil {
		l.logger.Error("cannot measure the free disk space", "error", err)
		return
	}
	l.disk.left.Store(free - 2*l.opts.SegmentSize)
}

func (l *leader) watchDisk() { housekeeping.Every(l.lead.Context(), diskInterval, l.measureDisk) }
