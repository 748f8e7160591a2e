package remotingfront

import "github.com/keelmq/keelmq/internal/admission"

const (
	// largeBody is above what a request may bring without a slot for large commands.
	largeBody = 64 << 10
)

// room is the node's limits on serving requests.
type room struct {
	*admission.Requests
	// memory is what the node plans with.
	memory int64
}

func newRoom(limit int64) *room {
	plan := admission.PlanFor(limit)
	return &room{
		Requests: admission.NewRequests(plan), memory: limit,
	}
}
