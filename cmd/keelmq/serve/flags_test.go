package serve

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManualHasEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/configuration.md")
	require.NoError(t, err)
	for _, flag := range slices.Concat(Command(nil).Flags, Cluster().Flags, Init().Flags) {
		assert.Contains(t, string(manual), "`--"+flag.Names()[0]+"`")
	}
}
