package admission

import "github.com/keelmq/keelmq/message"

const (
	mib = 1 << 20
	// connectionMemory is about twice what a quiet connection needs.
	connectionMemory = 24 << 10
	// tlsMemory is what TLS adds: two buffers of a record each, its keys, and a deeper stack.
	tlsMemory = 48 << 10
	// LargestDecoder is the most memory that expanding one body takes.
	LargestDecoder = message.MaxExpandedSize + 8*mib
)

// Plan is how a node divides its memory. Sizes are in bytes. Each is a ceiling, and none is
// reserved. Those for work in progress shrink as the others fill, so that Kept and Floors
// together must fit in the limit.
type Plan struct {
	// Memory is the limit from which the rest follows.
	Memory int64

	// Frames is for each of three uses: frames being read from clients, frames being
	// read from other nodes, and frames not yet written.
	Frames int64
	// Relayed is for the requests on their way to the leader, which are held twice.
	Relayed int64
	// Waiting is for held pulls and other requests that wait on a goroutine of their own.
	Waiting int64
	// Notes is for what is kept about connections: heartbeats, filters and offsets.
	Notes int64
	// Batches is for the large batches that are not committed yet, and MaxBatch is the largest.
	Batches, MaxBatch int64
	// Decoders is for checking compressed bodies.
	Decoders int64
	// Flows is for the counters of topics and groups, and QueueReaders for who reads each queue.
	Flows, QueueReaders int64

	// Index is for that of the open segment. Several, and their copies, are alive while segments are sealed.
	Index int64

	// These are for the replicated state. Their ceilings keep checkpoints and the
	// leader's scans quick on a large machine.
	Pending, Topics, Groups, Members, Presences, Routes, Settings, InFlight int64

	// Connections is how many there may be, and Charts how many groups have their lag sampled.
	Connections, Charts int
	// LargeReplies and LargeCommands are how many of each are built at one time.
	LargeReplies, LargeCommands int
}

// PlanFor returns the plan for a memory limit, usually memory.Limit().
func PlanFor(limit int64) Plan {
	return Plan{
		Memory: limit,

		Frames:       min(limit/16, 256*mib),
		Relayed:      min(limit/32, 128*mib),
		Waiting:      limit / 4,
		Notes:        limit / 16,
		Batches:      max(limit/32, 12*mib),
		MaxBatch:     min(max(limit/32, 12*mib), 32*mib),
		Decoders:     max(limit/8, LargestDecoder),
		Flows:        limit / 32,
		QueueReaders: limit / 64,
		Index:        min(limit/64, 32*mib),

		Pending:   min(limit/8, 320_000_000), // one topic's half is 10 million timers
		Topics:    min(limit/16, 144*mib),
		Groups:    min(limit/8, 768*mib),
		Members:   min(limit/16, 512*mib),
		Presences: min(limit/16, 512*mib),
		Routes:    limit / 32,
		InFlight:  limit / 16,
		Settings:  min(limit/64, 64*mib),

		Connections:   int(limit / connectionMemory),
		Charts:        int(min(limit/mib, 2000)),
		LargeReplies:  int(max(limit/(64*mib), 4)),
		LargeCommands: int(max(limit/(256*mib), 4)),
	}
}

// Kept is the sum of the parts that stay full once they are filled.
func (p Plan) Kept() int64 {
	retries := p.Pending / 4 // as Commit derives it
	state := p.Pending + retries + p.Topics + p.Groups + p.Members + p.Presences + p.Routes + p.Settings + p.InFlight
	return state + p.Notes + p.Flows + p.QueueReaders + p.Index
}

// Floors is the least that connections and the work in progress have, together, when all that is Kept is full.
func (p Plan) Floors() int64 {
	return p.fixed() + (3*p.Frames+2*p.Relayed+p.Waiting)/floorShare + p.Memory/connectionsFloorShare
}

// fixed is the sum of the budgets for work in progress that cannot shrink, since one request may need all of them.
func (p Plan) fixed() int64 { return p.Batches + p.Decoders }
