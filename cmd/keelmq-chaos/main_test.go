package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
)

func TestTheProgram(t *testing.T) {
	dir := t.TempDir()
	binary, err := procs.Build(dir, "cmd/keelmq-chaos")
	require.NoError(t, err)
	run := func(args ...string) (output string, status int) {
		cmd := exec.Command(binary, args...)
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput()
		return string(out), cmd.ProcessState.ExitCode()
	}

	t.Run("a run leaves a verdict, a report, the history and the logs", func(t *testing.T) {
		args := []string{"--seed", "2", "--duration", "2s", "--faults", "power-loss-all", "--workloads", "queues", "--out", "out"}
		output, status := run(args...)
		require.Regexp(t, `^PASS seed 2: no anomaly; 3 nodes, [1-9]\d* faults, .*report.html\n$`, output)
		require.Zero(t, status)
		for _, name := range []string{"report.html", "history.jsonl", "events.json", "n0.log", "n2.log"} {
			require.FileExists(t, filepath.Join(dir, "out", "seed-2", name))
		}
		require.NoDirExists(t, filepath.Join(dir, "out", "seed-2", "nodes"))

		output, status = run(args...)
		require.Contains(t, output, "is left from another run")
		require.Equal(t, 2, status)
	})

	t.Run("bad input names its cause", func(t *testing.T) {
		for want, args := range map[string][]string{
			`called "meteor"`:          {"--faults", "meteor"},
			`called "mail"`:            {"--workloads", "mail"},
			`called "typo"`:            {"bugs", "typo"},
			`"go" is not a command`:    {"go"},
			"--nodes must be":          {"--nodes", "4"},
			"--duration must be":       {"--duration", "0s"},
			"--retention must be":      {"--retention", "1ms"},
			"--parallel must be":       {"--parallel", "0", "--out", "none"},
			`"big" is not a size`:      {"--retention-size", "big"},
			"must lie beside this one": {"--faults", "none", "--out", "none"},
		} {
			output, status := run(args...)
			require.Contains(t, output, want)
			require.Equal(t, 2, status, output)
		}
	})
}
