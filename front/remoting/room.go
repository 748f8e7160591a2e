package remotingfront

import (
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/keelmq/keelmq/internal/admission"
)

const (
	// smallPage is the most that is sent without queueing while the node is congested.
	smallPage = 32 << 10
	// largeBody is above what a request may bring without a slot for large commands.
	largeBody = 64 << 10
	// noteMemory is the memory of one thing that is kept about a connection, without any long text.
	noteMemory = 500
)

// room is the node's limits on serving requests.
type room struct {
	*admission.Requests
	// memory is what the node plans with.
	memory  int64
	filters filters
	// batches bounds the bytes of the large batches that are not committed yet. maxBatch is the largest.
	batches  *semaphore.Weighted
	maxBatch int64
	// decoders bounds the memory with which compressed bodies are checked.
	decoders *semaphore.Weighted
	// complaints thins out the log lines that every request can cause.
	complaints rate.Sometimes
}

func newRoom(limit int64) *room {
	plan := admission.PlanFor(limit)
	return &room{
		Requests: admission.NewRequests(plan), memory: limit,
		batches: semaphore.NewWeighted(plan.Batches), maxBatch: plan.MaxBatch, decoders: semaphore.NewWeighted(plan.Decoders),
		complaints: rate.Sometimes{First: 100, Interval: time.Second},
	}
}

// remember stores a value in one of a session's tables, all of which it can do without:
// if there is no room, the table starts afresh. The caller holds s.mu.
func remember[K comparable, V any](s *session, table *map[K]V, key K, value V) {
	if _, known := (*table)[key]; !known && !s.notes.Take(noteMemory) {
		s.notes.Return(len(*table) * noteMemory)
		s.notes.Force(noteMemory)
		*table = map[K]V{}
	}
	(*table)[key] = value
}
