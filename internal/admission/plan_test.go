package admission

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A part that is added or raised must come out of another.
func TestEachSumOfThePlanIsWithinThreeQuartersOfTheLimit(t *testing.T) {
	for _, limit := range []int64{409 * mib, 1024 * mib, 4096 * mib, 8192 * mib} {
		plan := PlanFor(limit)
		t.Logf("of %d MiB, %d%% are kept and %d%% pass", limit/mib, 100*plan.Kept()/limit, 100*plan.Passing()/limit)
		assert.LessOrEqual(t, plan.Kept(), limit*3/4)
		assert.LessOrEqual(t, plan.Passing(), limit*3/4)
	}
}
