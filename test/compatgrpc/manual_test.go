package compatgrpc

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// Each program in the manual works as it is written, against a node that has no topic or group yet.
func TestManual(t *testing.T) {
	flavors := map[string]driver.Flavor{"java": driver.GRPCJava, "go": driver.GRPCGo, "python": driver.GRPCPython, "js": driver.GRPCNode}
	manual, err := os.ReadFile("../../docs/grpc-examples.md")
	require.NoError(t, err)
	programs := regexp.MustCompile("(?s)Save this as `([\\w.]+)`.*?```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	require.Len(t, programs, len(flavors))

	for _, program := range programs {
		file, language, text := program[1], program[2], program[3]
		t.Run(language, func(t *testing.T) {
			dir := t.TempDir()
			source, logPath := filepath.Join(dir, file), filepath.Join(dir, "output")
			require.NoError(t, os.WriteFile(source, []byte(text), 0o644))
			cmd, err := flavors[language].Command(dir, source)
			require.NoError(t, err)
			cmd.Args = append(cmd.Args, procstest.Start(t, procs.Options{Size: 1}).Nodes[0].GRPCAddr)
			process, err := procs.Run(cmd, logPath)
			require.NoError(t, err)
			defer time.AfterFunc(patience, process.Kill).Stop()
			<-process.Done()

			output, err := os.ReadFile(logPath)
			require.NoError(t, err)
			_, err = process.Exited()
			require.NoError(t, err, "%s", output)
			require.Contains(t, string(output), "order 7 is paid\n")
		})
	}
}
