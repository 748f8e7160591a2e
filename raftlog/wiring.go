package raftlog

import (
	"sync"

	"github.com/hashicorp/raft"
)

// wireHandshake builds the parts that work before the replica is open, as a repair needs.
func (g *Group) wireHandshake() {
	g.timing = timing{leaderIdle: g.opts.LeaderIdle, pulses: newPulses()}
	g.inbox = inbox{rpcs: make(chan raft.RPC), stopped: g.ctx.Done()}
	g.self = ownIdentity{
		life: &g.lifetime, logger: g.logger, dir: g.opts.Dir, fs: g.opts.FS, name: g.opts.Name,
		peers: g.opts.Peers,
	}
	g.config = configuration{
		peers: g.opts.Peers, raft: &g.raft, self: &g.self,
	}
	g.views = viewer{
		life: &g.lifetime, logger: g.logger, dir: g.opts.Dir, name: g.opts.Name, config: &g.config,
		raft: &g.raft, self: &g.self, stats: &g.stats, storage: &g.storage, timing: g.timing,
		startLeadership: g.startLeadership, events: make(chan raft.Observation, 1),
	}
	g.levels = levelCheck{
		life: &g.lifetime, known: g.opts.knows.level, raft: &g.raft, storage: &g.storage,
	}
	g.rollback = rollbackCheck{
		logger: g.logger, raft: &g.raft, self: &g.self, storage: &g.storage,
		rolledBack: make(chan struct{}, 1),
	}
	g.rival = rivalCheck{
		life: &g.lifetime, dir: g.opts.Dir, fs: g.opts.FS, name: g.opts.Name, port: g.opts.Port,
		config: &g.config, self: &g.self,
	}
	g.founder = founder{
		life: &g.lifetime, logger: g.logger, name: g.opts.Name, peers: g.opts.Peers, dialer: &g.dialer,
		raft: &g.raft, self: &g.self, storage: &g.storage,
	}
	g.dialer = dialer{
		life: &g.lifetime, config: &g.config, endpoint: g.endpoint, levels: &g.levels, raft: &g.raft,
		rollback: &g.rollback, running: &g.running, self: &g.self, sightings: &g.sightings,
		timing: g.timing,
	}
	g.acceptor = acceptor{
		endpoint: g.endpoint, founder: &g.founder, levels: &g.levels, rival: &g.rival,
		rollback: &g.rollback, running: &g.running, self: &g.self, sightings: &g.sightings,
		storage: &g.storage, views: &g.views,
	}
	g.views.view.Store(&View{changed: make(chan struct{})})
}

// wireAdapters builds what the library runs on. The replica is open.
func (g *Group) wireAdapters() {
	g.syncer = syncer{
		life: &g.lifetime, log: g.log, stats: &g.stats, views: &g.views, unsynced: make(chan struct{}, 1),
	}
	g.machine = machine{
		life: &g.lifetime, log: g.log, replica: g.replica, termStarts: &g.termStarts,
	}
	g.logStore = logStore{
		life: &g.lifetime, logger: g.logger, log: g.log, raft: &g.raft, replica: g.replica,
		syncer: &g.syncer,
	}
	g.transport = transport{
		addresses: new(sync.RWMutex),

		life: &g.lifetime, logger: g.logger, clock: &g.clock, config: &g.config, dialer: &g.dialer,
		doubt: &g.doubt, followers: &g.followers, inbox: &g.inbox, log: g.log, raft: &g.raft, self: &g.self,
		sightings: &g.sightings, syncer: &g.syncer, termStarts: &g.termStarts, views: &g.views,
	}
}

// newSnapshots returns the snapshot store for one run of the library.
func (g *Group) newSnapshots() *snapshots {
	return &snapshots{
		life: &g.lifetime, log: g.log, replica: g.replica, starting: &g.starting,
	}
}

// wireServices builds the parts that no caller reaches until the node is running.
func (g *Group) wireServices() {
	g.elector = elector{
		life: &g.lifetime, config: &g.config, dialer: &g.dialer, doubt: &g.doubt, inbox: &g.inbox,
		log: g.log, raft: &g.raft, self: &g.self, timing: g.timing, views: &g.views, votes: g.votes,
	}
	g.detector = detector{
		life: &g.lifetime, brokerAddr: g.opts.BrokerAddr, grpcAddr: g.opts.GRPCAddr, dir: g.opts.Dir, clock: &g.clock,
		config: &g.config, dialer: &g.dialer, diskID: g.diskID, followers: &g.followers, log: g.log,
		replica: g.replica, reserve: g.reserve, self: &g.self, timing: g.timing, views: &g.views,
	}
	g.server = rpcServer{
		life: &g.lifetime, logger: g.logger, dir: g.opts.Dir, config: &g.config, doubt: &g.doubt,
		elector: &g.elector, inbox: &g.inbox, log: g.log, meter: g.meter, raft: &g.raft, replica: g.replica,
		self: &g.self, sightings: &g.sightings, syncer: &g.syncer, timing: g.timing, views: &g.views,
		ownClock: g.opts.Clock, catchUpGoal: g.catchUpGoal, startRaft: g.startRaft,
	}
}
