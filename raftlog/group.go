package raftlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/disk"
	"github.com/keelmq/keelmq/internal/peer"
	"github.com/keelmq/keelmq/store"
)

// Options describes one member. All fields are required unless they say
// otherwise, but a node alone has neither Peers nor Port.
type Options struct {
	Name string
	Dir  string
	FS   store.FS
	// Peers is each member's peer address by name, this one's included. For
	// dialling it overrides the addresses stored in the log.
	Peers map[string]string
	Port  *peer.Port
	// Label names what the group serves. Members with different labels refuse each other.
	Label string
	// BrokerAddr is where clients reach this node, and GRPCAddr, unless empty, is its second such address.
	BrokerAddr, GRPCAddr string
	// LeaderIdle is how long the leader may be silent before it counts as lost.
	LeaderIdle time.Duration
	// DiskStall is how long a write or fsync may hang before the node gives up
	// leading, and DiskTimeout how long before it stops.
	DiskStall, DiskTimeout time.Duration
	SegmentSize            int64
	// Clock is this node's wall clock: see Group.Now. Nothing waits on it.
	Clock  func() time.Time
	Logger hclog.Logger
	// OpenReplica, if set, stands in for fsm.Open. Raft is not running meanwhile, so the node cannot vote.
	OpenReplica func(Member, fsm.Options) (*fsm.Replica, error)
	// CatchUpTo, if set, names the entry that CatchUp waits for, in place of the last one applied.
	CatchUpTo func(*fsm.Replica) uint64

	// knows is fsm's, unless a test plays another release.
	knows vocabulary
}

// Group is this node's part in one Raft group. It owns the parts below, and starts
// and stops them. wiring.go shows what each of them uses.
type Group struct {
	lifetime
	storage
	opts    Options
	timing  timing
	closers []io.Closer

	// Who this node and the others are.
	self     ownIdentity
	config   configuration
	founder  founder
	rival    rivalCheck
	rollback rollbackCheck
	levels   levelCheck

	// The library, which is replaced when it restarts, and its adapters.
	raft     atomic.Pointer[raft.Raft]
	starting atomic.Bool
	// running is set once the replica and Raft exist.
	running   atomic.Bool
	inbox     inbox
	machine   machine
	logStore  logStore
	transport transport
	syncer    syncer

	// Connections to the other members.
	endpoint *peer.Endpoint
	dialer   dialer
	acceptor acceptor
	server   rpcServer

	// Who leads.
	views    viewer
	detector detector
	elector  elector
	changeMu sync.Mutex // one transfer or change of members at a time

	// What this node knows of the members' logs and clocks.
	followers  followers
	sightings  sightings
	termStarts termStarts
	doubt      doubt
	clock      wallClock

	reserve *store.Reserve
	meter   *disk.Meter
	notes   disk.Notes
	// diskID is the same for members that share a disk.
	diskID string
	stats  stats
}

// storage is the open data folder. Open fills it once, before Raft starts.
type storage struct {
	replica *fsm.Replica
	log     *store.Store
	votes   *votes
}

var errClosed = errors.New("the node is stopping")

// Open recovers the data folder and takes part in the group, founding it if it
// is new. It does not wait for a leader.
func Open(opts Options) (_ *Group, err error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	notes := disk.Notes{FS: opts.FS, Dir: opts.Dir, Fail: cancel}
	reserve := disk.NewReserve(opts.FS, opts.Dir, opts.SegmentSize, ctx.Done())
	opts.FS = reserve
	if opts.knows.level == 0 {
		opts.knows = vocabulary{fsm.Level, fsm.Commands.Level}
	}
	g := &Group{
		ctx: ctx, cancel: cancel, logger: opts.Logger, complaints: rate.Sometimes{Interval: 10 * time.Second},
		opts: opts, reserve: reserve, stats: newStats(), notes: notes,
	}
	g.clock.own, g.clock.self = opts.Clock, g.self.id
	g.endpoint = cmp.Or(opts.Port, peer.NewPort(peer.Options{Logger: opts.Logger})).Endpoint(ctx, opts.Label)
	g.wireHandshake()
	defer func() {
		if err != nil {
			err = errors.Join(err, g.Close())
		}
	}()
	if err := g.openFolder(); err != nil {
		return nil, err
	}
	if last := g.replica.LastEntryTime(); last != 0 {
		g.clock.follow(time.UnixMilli(last))
	}
	g.wireAdapters()
	if err := g.startRaft(); err != nil {
		return nil, err
	}
	if err := g.checkPeers(); err != nil {
		return nil, err
	}
	g.diskID = store.DiskID(opts.Dir)
	g.meter = disk.NewMeter(g.replica, reserve, g.complain)
	g.wireServices()
	g.endpoint.Listen()
	g.inquire()
	if err := g.Err(); err != nil {
		return nil, err
	}
	g.running.Store(true)
	g.tendDisk()
	for _, loop := range []func(){
		g.syncer.run, g.markLoop, g.shedLoop,
		g.views.run, g.detector.run, g.elector.run, g.founder.run, g.pulseLoop,
		g.saveNotesLoop, g.spreadSightingsLoop, g.rejoinLoop, g.resolveDoubt,
	} {
		g.workers.Go(loop)
	}
	return g, nil
}

func (g *Group) openFolder() error {
	lock, err := lockFolder(g.opts.Dir)
	if err != nil {
		return err
	}
	g.closers = append(g.closers, lock)
	g.self.identity, err = loadIdentity(g.opts.FS, g.opts.Dir)
	if err != nil {
		return err
	}
	if name := nameOf(g.self.identity.ID); name != "" && name != g.opts.Name {
		return fmt.Errorf("the data folder %s belongs to member %s, not to %s: check --id and --data", g.opts.Dir, name, g.opts.Name)
	}
	if err := g.rival.checkNoMistake(); err != nil {
		return err
	}
	if err := g.self.upgradeFolder(); err != nil {
		return err
	}
	if g.self.identity.ID == "" {
		if err := createVotes(g.opts.Dir); err != nil {
			return err
		}
	}
	g.notes.Read(sightingsName, &g.sightings.table)
	g.notes.Read(termsName, &g.termStarts.entries)
	g.votes, err = openVotes(g.opts.Dir)
	if err != nil {
		return err
	}
	g.closers = append(g.closers, g.votes.file)
	g.handleConsensus()
	g.replica, err = g.openReplica()
	if err != nil {
		return err
	}
	g.log, g.closers = g.replica.Log(), append(g.closers, g.replica)
	g.doubt.votes, g.doubt.log = g.votes, g.log
	last := g.log.Last()
	if g.votes.term == 0 && last.Term > 0 {
		return &store.DamageError{Path: filepath.Join(g.opts.Dir, votesName), Detail: "it has lost the term and the vote; " + votesHint}
	}
	// A repair may have brought in entries of a later term.
	if err := g.votes.SetUint64([]byte(keyTerm), max(g.votes.term, last.Term)); err != nil {
		return err
	}
	g.votes.fail = g.abort
	if g.self.identity.ID == "" {
		g.self.identity = newIdentity(g.opts.Name)
		err = g.self.identity.save(g.opts.FS, g.opts.Dir)
	}
	if g.self.identity.Group == "" && g.log.Last().Index == 0 {
		g.votes.term = 0 // a founding that crashed before its entry was written
	} else if g.self.identity.Group == "" {
		g.founder.origin.Store(founding) // or after that
	}
	return err
}

func (g *Group) openReplica() (*fsm.Replica, error) {
	opts := fsm.Options{FS: g.opts.FS, Dir: g.opts.Dir, Alone: len(g.opts.Peers) == 0, BeforeCut: g.beforeCut, Level: g.opts.knows.level}
	if g.opts.OpenReplica == nil {
		return fsm.Open(opts)
	}
	return g.opts.OpenReplica(g.Member(), opts)
}

func (g *Group) startRaft() (err error) {
	config := raft.DefaultConfig()
	config.LocalID = g.self.id()
	// The library's timers are only the backstop for the failure detector.
	config.HeartbeatTimeout = g.timing.electionTimeout()
	config.ElectionTimeout = g.timing.electionTimeout()
	config.LeaderLeaseTimeout = g.timing.electionTimeout()
	config.CommitTimeout = 20 * time.Millisecond
	// The library counts entries, not bytes. The transport adds more if they are small.
	config.MaxAppendEntries = entriesPerRequest
	config.SnapshotThreshold, config.TrailingLogs = math.MaxUint64, math.MaxUint64
	config.NoSnapshotRestoreOnStart = true
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	// It reports every retry as an error, so what matters is logged here instead.
	config.Logger = hclog.NewNullLogger()
	if g.logger.IsDebug() {
		config.Logger = g.logger.Named("raft")
	}

	done := make(chan struct{})
	err = errors.New("starting Raft failed")
	go func() { // on its own goroutine, for abort
		defer close(done)
		g.starting.Store(true)
		defer g.starting.Store(false)
		var r *raft.Raft
		r, err = raft.NewRaft(config, &g.machine, &g.logStore, g.votes, g.newSnapshots(), &g.transport)
		if err == nil {
			r.RegisterObserver(raft.NewObserver(g.views.events, false, nil))
			g.raft.Store(r)
		}
	}()
	<-done
	return errors.Join(err, g.Err())
}

// Replica returns this node's replica, for reading.
func (g *Group) Replica() *fsm.Replica { return g.replica }

// Name returns this member's name.
func (g *Group) Name() string { return g.opts.Name }

// Done is closed when the node has stopped taking part, by Close or after a fault.
func (g *Group) Done() <-chan struct{} { return g.ctx.Done() }

// Err returns the fault that stopped the node, if one did.
func (g *Group) Err() error {
	if err := context.Cause(g.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Halt stops taking part at once, with no handover. The replica can still be read.
func (g *Group) Halt() { g.cancel(errClosed) }

// Close halts the node and releases the folder. It blocks for as long as the disk hangs.
func (g *Group) Close() (err error) {
	g.Halt()
	g.endpoint.Close()
	g.workers.Wait()
	if r := g.raft.Load(); r != nil {
		err = r.Shutdown().Error()
	}
	for ; len(g.closers) > 0; g.closers = g.closers[:len(g.closers)-1] {
		if failure := g.closers[len(g.closers)-1].Close(); !errors.Is(failure, store.ErrCalledOff) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// signal wakes whoever waits on a channel of capacity one, without blocking.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// await waits for one of the library's futures, which may hang after a shutdown.
func await(ctx context.Context, future raft.Future) error {
	result := make(chan error, 1)
	go func() { result <- future.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
