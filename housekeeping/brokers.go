package housekeeping

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
)

const maxBrokers = 10_000

// BrokerKey names a registered broker.
type BrokerKey struct{ Name, Addr string }

// BrokerConn is a connection on which brokers register. It must be comparable.
type BrokerConn interface {
	// Close disconnects the broker.
	Close()
}

// BrokersOptions is the settings of the scan of registered brokers.
type BrokersOptions struct {
	// ScanInterval is how often silent brokers are looked for, and Expiry how long they may be silent.
	ScanInterval, Expiry time.Duration
	Logger               hclog.Logger
}

// Brokers takes registered brokers out of the routes when they leave or fall silent.
// Registrations and removals are proposed under its lock, so the log has them in the
// order they were decided.
type Brokers struct {
	lead *raftlog.Leadership
	opts BrokersOptions

	mu   sync.Mutex
	live *Tracker[BrokerKey, BrokerConn]
}

// NewBrokers adopts the brokers that the routes list. The caller must call Run.
func NewBrokers(lead *raftlog.Leadership, routes fsm.Routes, opts BrokersOptions) *Brokers {
	b := &Brokers{lead: lead, opts: opts, live: NewTracker[BrokerKey, BrokerConn](opts.ScanInterval, opts.Expiry)}
	for name, group := range routes.Brokers {
		for addr := range group.Members {
			b.live.Adopt(BrokerKey{name, addr})
		}
	}
	return b
}

// Run scans until the leadership ends.
func (b *Brokers) Run() {
	Every(b.lead.Context(), b.opts.ScanInterval, func() {
		var silent []BrokerConn
		err := b.remove("it is silent", func() (expired []BrokerKey) {
			expired, silent = b.live.Scan()
			return expired
		})
		if err != nil {
			return // the next leader adopts them
		}
		for _, conn := range silent {
			conn.Close()
		}
	})
}

// Register notes that a broker has registered, and commits what news returns, if anything.
// news is told whether the broker is new, and no removal is decided while it runs.
func (b *Brokers) Register(key BrokerKey, conn BrokerConn, news func(isNew bool) fsm.Commands) error {
	b.mu.Lock()
	if !b.live.Has(key) && b.live.Len() >= maxBrokers {
		b.mu.Unlock()
		return message.Errorf(message.Failed, "the name server is at its limit of %d brokers", maxBrokers)
	}
	isNew := b.live.Touch(key, conn)
	wait := b.propose(news(isNew))
	b.mu.Unlock()
	_, err := wait()
	return err
}

// Heard notes a sign of life from a broker, if it is registered.
func (b *Brokers) Heard(key BrokerKey, conn BrokerConn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.live.Has(key) {
		b.live.Touch(key, conn)
	}
}

// Unregister removes a broker at its own request.
func (b *Brokers) Unregister(key BrokerKey) error {
	return b.remove("it unregistered", func() []BrokerKey {
		if !b.live.Has(key) {
			return nil
		}
		b.live.Remove(key)
		return []BrokerKey{key}
	})
}

// Closed removes the brokers whose last connection was this one, which they have closed.
func (b *Brokers) Closed(conn BrokerConn) error {
	return b.remove("its connection closed", func() []BrokerKey { return b.live.Closed(conn) })
}

// Detach forgets a connection whose fate is unknown. Its brokers stay until they expire.
func (b *Brokers) Detach(conn BrokerConn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.live.Detach(conn)
}

// remove commits the departure of the brokers that choose has taken out of the tracker.
func (b *Brokers) remove(why string, choose func() []BrokerKey) error {
	b.mu.Lock()
	keys := choose()
	var commands fsm.Commands
	for _, key := range keys {
		commands = commands.Change(fsm.UnregisterBroker(key))
	}
	wait := b.propose(commands)
	b.mu.Unlock()
	if _, err := wait(); err != nil {
		return err
	}
	for _, key := range keys {
		b.opts.Logger.Info("removed a broker from the routes", "name", key.Name, "address", key.Addr, "because", why)
	}
	return nil
}

func (b *Brokers) propose(commands fsm.Commands) (wait func() ([]fsm.Result, error)) {
	if len(commands) == 0 {
		return func() ([]fsm.Result, error) { return nil, nil }
	}
	return b.lead.Start(commands)
}
