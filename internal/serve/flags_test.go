package serve

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestManualHasEveryFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	for _, flag := range append(Command(nil).Flags, Cluster().Flags...) {
		assert.Contains(t, string(manual), "`--"+flag.Names()[0]+"`")
	}
}
