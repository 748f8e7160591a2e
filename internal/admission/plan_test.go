package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A part that is added or raised must come out of another.
func TestThePlanFitsInTheLimit(t *testing.T) {
	for _, limit := range []int64{leastMemory, 512 * mib, 1024 * mib, 4096 * mib, 8192 * mib} {
		plan := PlanFor(limit)
		assert.LessOrEqual(t, plan.Kept()+plan.Floors(), limit)
	}
}
