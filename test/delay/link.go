package delay

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Link delays the TCP packets to and from some ports of 127.0.0.1, on connections that are open already too.
type Link struct {
	rules   []string
	carrier *exec.Cmd
	// lifeline is the carrier's standard input. It exits when that closes, so it cannot outlive this process.
	lifeline io.Closer
}

// Start gives every connection to one of addrs that round trip. The caller must Close the link.
func Start(roundTrip time.Duration, addrs ...string) (*Link, error) {
	if !Isolated() {
		return nil, errors.New("delay needs a network namespace of its own")
	}
	if roundTrip <= 0 {
		return nil, fmt.Errorf("the round trip must be above 0, not %s", roundTrip)
	}
	tun, name, err := openTUN()
	if err != nil {
		return nil, fmt.Errorf("make a TUN device: %w", err)
	}
	defer tun.Close()
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	}
	l, table := &Link{}, 1000+device.Index
	for _, addr := range addrs {
		parsed, err := netip.ParseAddrPort(addr)
		if err != nil || parsed.Addr().String() != "127.0.0.1" {
			return nil, fmt.Errorf("%q is not a port of 127.0.0.1", addr)
		}
		// "iif lo" is what this machine sends, so packets that come back from the device pass these rules by.
		for _, end := range []string{"sport", "dport"} {
			l.rules = append(l.rules, fmt.Sprintf("priority 10 iif lo ipproto tcp %s %d lookup %d", end, parsed.Port(), table))
		}
	}
	// The kernel would drop packets with a loopback address, or with its own, on any other device.
	for setting, value := range map[string]string{name + "/route_localnet": "1", name + "/accept_local": "1", name + "/rp_filter": "0", "all/rp_filter": "0"} {
		if err := os.WriteFile("/proc/sys/net/ipv4/conf/"+setting, []byte(value), 0); err != nil {
			return nil, err
		}
	}
	// Packets as large as loopback's take the least CPU.
	script := fmt.Sprintf("link set %s mtu 65535 txqueuelen 16384 up\nroute add default dev %[1]s src 127.0.0.1 table %d\n", name, table)
	if err := ip(script + l.ruleScript("add")); err != nil {
		return nil, err
	}
	if err := l.startCarrier(tun, roundTrip/2); err != nil {
		return nil, err
	}
	return l, nil
}

// Close ends the delay. TCP sends again what was on its way.
func (l *Link) Close() error { return errors.Join(ip(l.ruleScript("del")), l.stopCarrier()) }

func (l *Link) ruleScript(verb string) string {
	var script strings.Builder
	for _, rule := range l.rules {
		fmt.Fprintln(&script, "rule", verb, rule)
	}
	return script.String()
}

// carrierVariable makes a program that imports this package carry packets instead, holding each for that long.
const carrierVariable = "DELAY_CARRIER"

// startCarrier uses a process of its own, where no load generator or garbage collection can hold a packet up.
func (l *Link) startCarrier(tun *os.File, hold time.Duration) error {
	l.carrier = exec.Command("/proc/self/exe")
	l.carrier.Args[0] = "delay-carrier"
	l.carrier.Env = []string{carrierVariable + "=" + hold.String(), "GOMAXPROCS=1", "GOGC=off"}
	l.carrier.ExtraFiles, l.carrier.Stderr = []*os.File{tun}, os.Stderr
	var err error
	if l.lifeline, err = l.carrier.StdinPipe(); err != nil {
		return err
	}
	return l.carrier.Start()
}

func (l *Link) stopCarrier() error { return errors.Join(l.lifeline.Close(), l.carrier.Wait()) }

// ip runs one command of ip for each line.
func ip(script string) error {
	cmd := exec.Command("sh", "-c", withSbin+"exec ip -batch -")
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}
