package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSearchFromAnyGuess(t *testing.T) {
	for n := range 20 {
		for guess := range n + 1 {
			for want := range n + 1 {
				got := searchFrom(guess, n, func(i int) bool {
					require.True(t, 0 <= i && i < n, "it probed %d of %d", i, n)
					return i >= want
				})
				require.Equal(t, want, got, "from %d of %d", guess, n)
			}
		}
	}
}
