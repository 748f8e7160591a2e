package nemesis

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func firstEpisodes(seed uint64, count int) (episodes []Episode) {
	for e := range Plan(seed, nil, Catalog()) {
		if episodes = append(episodes, e); len(episodes) == count {
			break
		}
	}
	return episodes
}

func TestASeedFixesThePlan(t *testing.T) {
	text := func(seed uint64) (plan string) {
		for _, e := range firstEpisodes(seed, 20) {
			for _, step := range e.Steps {
				plan += fmt.Sprintln(step.Fault.Name, step.Seed, step.Hold, e.Hasty, e.Calm)
			}
		}
		return plan
	}
	require.Equal(t, text(7), text(7))
	require.NotEqual(t, text(7), text(8))
}

func TestPlansUseEveryFaultAndCombineOnlyThoseThatMay(t *testing.T) {
	used, combined := map[string]bool{}, 0
	for _, e := range firstEpisodes(1, 1000) {
		for _, step := range e.Steps {
			used[step.Fault.Name] = true
			require.False(t, step.Fault.Alone && (len(e.Steps) > 1 || e.Hasty), step.Fault.Name)
		}
		combined += min(len(e.Steps)-1, 1)
	}
	require.Len(t, used, len(Catalog()))
	require.Greater(t, combined, 150)
}

func TestSelect(t *testing.T) {
	faults, err := Select([]string{"freeze", "ring", "clock-jump"})
	require.NoError(t, err)
	require.Len(t, faults, 4+1+3)
	_, err = Select([]string{"ring", "fre"})
	require.ErrorContains(t, err, `"fre"`)
}
