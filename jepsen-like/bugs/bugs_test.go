package bugs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

func TestEveryBugStillFitsTheSource(t *testing.T) {
	for _, bug := range Catalog() {
		sources, err := bug.Sources()
		require.NoError(t, err, bug.Name)
		require.NotEmpty(t, sources, bug.Name)
		_, err = nemesis.Select(bug.Faults)
		require.NoError(t, err, bug.Name)
		_, err = workload.Select(workload.Catalog(), bug.Workloads)
		require.NoError(t, err, bug.Name)
	}
}

func TestAnEditThatNoLongerFitsIsAnError(t *testing.T) {
	for _, old := range []string{"no such text", "return nil"} {
		_, err := Bug{Edits: []Edit{{"store", old, ""}}}.Sources()
		require.ErrorContains(t, err, "not once")
	}
}
