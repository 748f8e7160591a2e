package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker"
	"github.com/keelmq/keelmq/front/web/console"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// Options describes a node. Start from DefaultOptions.
type Options struct {
	// ID is this member's name.
	ID      string
	DataDir string
	// Peers is each member's peer address by name, this one's included. It is
	// empty for a node alone.
	Peers map[string]string
	// PeerListener, if set, is used instead of listening on this node's entry of
	// Peers. It lets a caller pick free ports before any node starts.
	PeerListener net.Listener
	// A port of 0 in these picks a free one.
	BrokerAddr, NamesrvAddr, HTTPAddr string
	// VIPAddr is the address of the VIP channel, a second port of the broker, or VIPOff.
	// It defaults to two ports below BrokerAddr, if that is free.
	VIPAddr string
	// GRPCAddr is the address for RocketMQ 5's gRPC clients, or GRPCOff. If empty, it is
	// 127.0.0.1:8081 while BrokerAddr has its default, and otherwise off.
	GRPCAddr string
	// Admin is the built-in account, which is valid on this node whatever the
	// replicated accounts are. With it, or with any of those, requests must be signed.
	Admin acl.Credentials
	// AllowAnonymous gives unsigned requests every right.
	AllowAnonymous bool
	// Console is what the web console allows, and ConsoleHosts the names under which
	// it answers, besides localhost and IP addresses.
	Console      console.Mode
	ConsoleHosts []string
	// Advertise is the broker address in routes. It defaults to BrokerAddr.
	Advertise string
	// Namesrv is other name servers to register with.
	Namesrv      []string
	BrokerExpiry time.Duration
	// LeaderIdle is how long the leader may be silent before the others replace it.
	LeaderIdle time.Duration
	// DiskStall is how long a write may hang before the node gives up leading, and
	// DiskTimeout how long before it stops.
	DiskStall, DiskTimeout time.Duration
	// Drain is how long Shutdown goes on relaying for clients that are still connected.
	Drain time.Duration
	// ScrubInterval is the time over which one check of the whole log for damage is spread.
	ScrubInterval time.Duration
	FS            store.FS

	Transport
	broker.Options
}

// DefaultOptions returns the settings of a node alone on RocketMQ's usual ports.
// It logs nothing.
func DefaultOptions() Options {
	const s, h = time.Second, time.Hour
	return Options{
		ID: "n0", DataDir: "./keelmq-data",
		BrokerAddr: usualBrokerAddr, NamesrvAddr: "127.0.0.1:9876", HTTPAddr: "127.0.0.1:9880", Console: console.On,
		BrokerExpiry: 120 * s, LeaderIdle: 300 * time.Millisecond, DiskStall: 3 * s, DiskTimeout: 20 * s, Drain: 35 * s,
		ScrubInterval: 7 * 24 * h, FS: store.OS{},
		Options: broker.DefaultOptions(),
	}
}

const (
	minSegmentSize = 64 << 10
	maxSegmentSize = 2 << 30
)

var namePattern = regexp.MustCompile(`^[\w.-]{1,64}$`)

// CheckName refuses what cannot name a member, a cluster or a group. flag starts its error.
func CheckName(flag, name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%s: %q is not 1 to 64 letters, digits, dots, dashes and underscores", flag, name)
	}
	return nil
}

// CheckMembers checks a node's ID and Peers, which are all that its data folder records of its options.
func CheckMembers(id string, peers map[string]string) error {
	faults := []error{CheckName("--id", id)}
	if _, listed := peers[id]; len(peers) > 0 && !listed {
		faults = append(faults, fmt.Errorf("--peers: it has no entry for this node, %s: check --id", id))
	}
	names := map[string]string{}
	for name, addr := range peers {
		if other, taken := names[addr]; taken {
			faults = append(faults, fmt.Errorf("--peers: %s and %s have the same address", min(name, other), max(name, other)))
		}
		names[addr], faults = name, append(faults, CheckName("--peers", name), checkAddr("--peers", addr))
	}
	return errors.Join(faults...)
}

func checkAddr(flag, addr string) error {
	if message.CheckAddr(addr) != nil {
		return fmt.Errorf("%s: %q is not host:port", flag, addr)
	}
	return nil
}

func atLeast(flag string, value, least time.Duration) error {
	if value < least {
		return fmt.Errorf("%s: %v is less than %v", flag, value, least)
	}
	return nil
}

// Check names each fault by its flag, which is how most users set it.
func (o *Options) Check() error {
	const least = 10 * time.Millisecond
	faults := []error{
		CheckMembers(o.ID, o.Peers), CheckName("--cluster-name", o.ClusterName), CheckName("--broker-name", o.BrokerName),
		atLeast("--scan-interval", o.ScanInterval, least), atLeast("--client-expiry", o.ClientExpiry, least),
		atLeast("--broker-expiry", o.BrokerExpiry, least), atLeast("--leader-idle", o.LeaderIdle, least),
		atLeast("--retention", o.Retention, time.Second), atLeast("--lock-lifetime", o.LockLifetime, least),
		atLeast("--transaction-timeout", o.TransactionTimeout, least), atLeast("--drain", o.Drain, 0),
		atLeast("--transaction-check-interval", o.TransactionCheckInterval, least), atLeast("--scrub-interval", o.ScrubInterval, least),
	}
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	if !slices.Contains([]console.Mode{console.On, console.ReadOnly, console.Off}, o.Console) {
		fault("--console: %q is not on, read-only or off", o.Console)
	}
	if err := o.Admin.Check(); err != nil && o.Admin.IsSet() {
		fault("--admin-key and --admin-secret-file: %w", err)
	}
	if o.DataDir == "" {
		fault("--data: it is empty")
	}
	if o.SegmentSize < minSegmentSize || o.SegmentSize > maxSegmentSize {
		fault("--segment-size: it must be from 64KiB to 2GiB")
	}
	if len(o.DelayLevels) == 0 || slices.Min(o.DelayLevels) <= 0 {
		fault("--delay-levels: it needs at least one level, and each must be above zero")
	}
	if o.MaxMessageSize < 1 || o.MaxMessageSize > message.LargestBodySize {
		fault("--max-message-size: it must be from 1 to %d bytes, which is what a frame of 16MiB can hold", message.LargestBodySize)
	}
	if o.TransactionCheckMax < 1 {
		fault("--transaction-check-max: it must be at least 1")
	}
	for _, addr := range o.Namesrv {
		faults = append(faults, checkAddr("--namesrv", addr))
	}
	if _, _, err := net.SplitHostPort(o.VIPAddr); err != nil && o.VIPAddr != "" && o.VIPAddr != VIPOff {
		fault("--vip-addr: %q is not host:port or off", o.VIPAddr)
	}
	if _, _, err := net.SplitHostPort(o.GRPCAddr); err != nil && o.GRPCAddr != "" && o.GRPCAddr != GRPCOff {
		fault("--grpc-addr: %q is not host:port or off", o.GRPCAddr)
	}
	if o.Advertise != "" {
		faults = append(faults, checkAddr("--advertise", o.Advertise))
	}
	if host, _, err := net.SplitHostPort(cmp.Or(o.Advertise, o.BrokerAddr)); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		fault("--advertise: clients cannot connect to %q: name an address that they can reach", cmp.Or(o.Advertise, o.BrokerAddr))
	}
	return errors.Join(append(faults, o.checkTransport())...)
}
