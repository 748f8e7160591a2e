package compat

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/rocketmq"
)

// guide runs the mqadmin commands of the migration guide as they are written there, and in that order.
type guide struct {
	t         *testing.T
	mqadmin   func(args ...string) string
	variables map[string]string
	commands  [][]string // those not yet reached
}

func openGuide(t *testing.T, release rocketmq.Release, variables map[string]string) *guide {
	text, err := os.ReadFile("../../docs/migration.md")
	require.NoError(t, err)
	g := &guide{t: t, mqadmin: release.Shell(t, strings.Split(variables["NAMESRV"], ";")), variables: variables}
	// A JVM's first request loads so many classes that it can time out on a busy machine.
	eventually(t, pollPatience, func() error {
		output := g.mqadmin("topicList")
		return unless(!strings.Contains(output, "Exception"), "%s", output)
	})
	for _, line := range regexp.MustCompile(`(?m)^mqadmin (.*)$`).FindAllStringSubmatch(string(text), -1) {
		g.commands = append(g.commands, strings.Fields(strings.ReplaceAll(line[1], `"`, "")))
	}
	return g
}

// next moves to the guide's next command, which must be the named one. It returns a function that runs the
// command for a topic, and for the group of the same name, and gives its output.
func (g *guide) next(name string) func(topic string) string {
	g.t.Helper()
	require.NotEmpty(g.t, g.commands, "the guide ends before %s", name)
	command := g.commands[0]
	g.commands = g.commands[1:]
	require.Equal(g.t, name, command[0], "the guide's next command")

	return func(topic string) string {
		g.t.Helper()
		variables := maps.Clone(g.variables)
		variables["TOPIC"], variables["GROUP"] = topic, topic
		args := slices.Clone(command)
		for i := range args {
			args[i] = os.Expand(args[i], func(name string) string {
				require.Contains(g.t, variables, name)
				return variables[name]
			})
		}
		output := g.mqadmin(args...)
		// A failed command only prints a stack trace.
		require.NotContains(g.t, output, "Exception", "mqadmin %q", args)
		return output
	}
}
