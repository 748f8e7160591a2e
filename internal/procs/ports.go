package procs

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
)

// Ports come from below the ephemeral range (32768 and up on Linux, 49152 and up on macOS), so no
// outgoing connection takes one while its server is down.
const (
	firstPort    = 20000
	lastPort     = 32000
	portAttempts = 1000
)

// Ports is a run of consecutive loopback TCP ports that no other caller of Reserve, in this process or
// another, gets until Release.
type Ports struct {
	first int
	// A UDP socket with the same number is the lock: it leaves the TCP port free, and the kernel
	// drops it when this process dies.
	locks []*net.UDPConn
}

// Reserve claims n consecutive free ports.
func Reserve(n int) (*Ports, error) {
	var err error
	for range portAttempts {
		p := &Ports{first: firstPort + rand.IntN(lastPort-firstPort-n)}
		if err = p.lock(n); err == nil {
			return p, nil
		}
		p.Release()
	}
	return nil, fmt.Errorf("no %d consecutive free ports in %d-%d: %w", n, firstPort, lastPort, err)
}

func (p *Ports) lock(n int) error {
	for i := range n {
		lock, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(p.Addr(i))))
		if err != nil {
			return err
		}
		p.locks = append(p.locks, lock)
		probe, err := net.Listen("tcp", p.Addr(i))
		if err != nil {
			return err
		}
		_ = probe.Close()
	}
	return nil
}

// Port returns the i-th port, from 0.
func (p *Ports) Port(i int) int { return p.first + i }

// Addr returns the i-th port as a loopback address.
func (p *Ports) Addr(i int) string { return fmt.Sprintf("127.0.0.1:%d", p.Port(i)) }

// Release gives the ports back.
func (p *Ports) Release() {
	for _, lock := range p.locks {
		_ = lock.Close()
	}
	p.locks = nil
}
