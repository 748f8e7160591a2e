package remotingfront

import (
	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/admission"
)

const (
	// largeBody is above what a request may bring without a slot for large commands.
	largeBody = 64 << 10
)

// room is the node's limits on serving requests.
type room struct {
	*admission.Requests
	// memory is what the node plans with.
	memory int64
	// batches bounds the bytes of the large batches that are not committed yet. maxBatch is the largest.
	batches  *semaphore.Weighted
	maxBatch int64
	// decoders bounds the memory with which compressed bodies are checked.
	decoders *semaphore.Weighted
}

func newRoom(limit int64) *room {
	plan := admission.PlanFor(limit)
	return &room{
		Requests: admission.NewRequests(plan), memory: limit,
		batches: semaphore.NewWeighted(plan.Batches), maxBatch: plan.MaxBatch, decoders: semaphore.NewWeighted(plan.Decoders),
	}
}
