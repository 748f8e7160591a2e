package broker

import (
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/remoting"
)

const (
	diskInterval = 100 * time.Millisecond
	// diskMargin and two segments are kept free of messages, so that offsets,
	// timers and retention itself can go on committing.
	diskMargin = 8 << 20
)

// diskBudget is how many more bytes of messages may be taken until the disks are
// next measured.
type diskBudget struct {
	left atomic.Int64
	// full is the refusal, which names the fullest disk.
	full atomic.Pointer[error]
	// refused counts the sends refused since the last measurement.
	refused atomic.Int64
	warned  time.Time
}

func (d *diskBudget) take(size int) error {
	if d.left.Add(-int64(size)) >= 0 {
		return nil
	}
	d.left.Add(int64(size))
	d.refused.Add(1)
	return *d.full.Load()
}

func (l *leader) measureDisk() {
	d, keep := &l.disk, 2*l.opts.SegmentSize+diskMargin
	free, disk := l.lead.Space()
	full := remoting.Errorf(remoting.ServiceNotAvailable, "the disk of %s is full (%s free, %s must stay free): nothing was stored",
		disk, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(keep)))
	d.full.Store(&full)
	// Members may share a disk, and a measurement takes a while to show a write.
	d.left.Store((free - keep) / int64(2*len(l.group.MemberNames())))
	if d.refused.Swap(0) > 0 && time.Since(d.warned) > time.Minute {
		d.warned = time.Now()
		l.logger.Error("refusing sends until there is room", "reason", full)
	}
}

func (l *leader) watchDisk() { housekeeping.Every(l.lead.Context(), diskInterval, l.measureDisk) }
