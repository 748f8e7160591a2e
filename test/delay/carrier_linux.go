package delay

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The files that a carrier inherits.
const lifelineFD, tunFD = 0, 3

func init() {
	hold, err := time.ParseDuration(os.Getenv(carrierVariable))
	if err != nil {
		return
	}
	// A terminal signals the whole process group, and the owner still needs its link to shut down.
	signal.Ignore(unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	// Not on this goroutine: it is tied to its thread, so each preemption would wait for another thread.
	done := make(chan error)
	go func() { done <- (&carrier{hold: hold}).run() }()
	if err := <-done; err != nil {
		log.Fatalf("delay: %v", err)
	}
	os.Exit(0)
}

// carrier writes each packet of the device back to it. Its system calls are raw, so that it stays on one
// thread, and it sleeps in the kernel, since Go's timers round up to a millisecond.
type carrier struct {
	hold  time.Duration
	queue []packet // oldest first
	spare [][]byte
}

type packet struct {
	data []byte
	due  time.Time
}

// run returns when the lifeline closes.
func (c *carrier) run() error {
	if err := unix.SetNonblock(tunFD, true); err != nil {
		return err
	}
	// Both only help to be punctual: no slack in timers, and a short time slice, which runs first on a busy core.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0)
	_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL, Runtime: uint64(100 * time.Microsecond)}, 0)
	watched := [...]unix.PollFd{{Fd: tunFD, Events: unix.POLLIN}, {Fd: lifelineFD, Events: unix.POLLIN}}
	for {
		timeout := unix.NsecToTimespec(int64(time.Hour))
		if len(c.queue) > 0 {
			timeout = unix.NsecToTimespec(int64(max(0, time.Until(c.queue[0].due))))
		}
		_, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), uintptr(len(watched)), uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
		switch {
		case errno != 0 && errno != unix.EINTR:
			return fmt.Errorf("wait for a packet: %w", errno)
		case watched[1].Revents != 0:
			return nil
		case watched[0].Revents != 0:
			if err := c.take(); err != nil {
				return err
			}
		}
		if err := c.release(); err != nil {
			return err
		}
	}
}

// take queues the packets that are waiting in the device.
func (c *carrier) take() error {
	for {
		if len(c.spare) == 0 {
			c.spare = append(c.spare, make([]byte, maxPacket))
		}
		buffer := c.spare[len(c.spare)-1][:maxPacket]
		n, errno := transfer(unix.SYS_READ, buffer)
		if errno == unix.EAGAIN {
			return nil
		}
		if errno != 0 {
			return fmt.Errorf("read a packet: %w", errno)
		}
		c.spare = c.spare[:len(c.spare)-1]
		c.queue = append(c.queue, packet{buffer[:n], time.Now().Add(c.hold)})
	}
}

// release writes the packets that are due.
func (c *carrier) release() error {
	sent := 0
	for now := time.Now(); sent < len(c.queue) && !c.queue[sent].due.After(now); sent++ {
		if _, errno := transfer(unix.SYS_WRITE, c.queue[sent].data); errno != 0 {
			return fmt.Errorf("write a packet: %w", errno)
		}
		c.spare = append(c.spare, c.queue[sent].data)
	}
	c.queue = c.queue[:copy(c.queue, c.queue[sent:])]
	return nil
}

func transfer(call uintptr, data []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(call, tunFD, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	return int(n), errno
}
