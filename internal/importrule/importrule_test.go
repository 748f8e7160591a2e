// Package importrule checks the import rule of docs/architecture.md, indirect imports included.
package importrule

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	// The test cache knows nothing of what "go list" reads. This import reruns the tests when the server changes.
	_ "github.com/keelmq/keelmq/node"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/keelmq/keelmq/"

func TestCoreDependsOnNoWireProtocol(t *testing.T) {
	for _, folder := range []string{"broker", "housekeeping", "raftlog", "fsm", "store"} {
		for importer, imports := range importGraph(t, folder) {
			if isWireProtocol(importer) {
				continue // the import that led here is the one to report
			}
			for _, imported := range imports {
				assert.False(t, isWireProtocol(imported), "%s depends on a wire protocol: %s imports %s", folder, importer, imported)
			}
		}
	}
}

func TestMessageImportsNothingOfOurs(t *testing.T) {
	assert.Equal(t, map[string][]string{"message": nil}, importGraph(t, "message"))
}

func isWireProtocol(path string) bool {
	return slices.ContainsFunc([]string{"remoting", "front", "internal/relay", "client"}, func(folder string) bool {
		return path == folder || strings.HasPrefix(path, folder+"/")
	})
}

// importGraph returns the imports of the packages in a folder, and of all that they depend on.
// It leaves out test files and other modules, and its paths start at the module's root.
func importGraph(t *testing.T, folder string) map[string][]string {
	t.Helper()
	var stderr strings.Builder
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./"+folder+"/...")
	list.Dir, list.Stderr = "../..", &stderr
	out, err := list.Output()
	require.NoError(t, err, stderr.String())

	graph := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		importer, ours := strings.CutPrefix(paths[0], module)
		if !ours {
			continue
		}
		var imports []string
		for _, path := range paths[1:] {
			if imported, ours := strings.CutPrefix(path, module); ours {
				imports = append(imports, imported)
			}
		}
		graph[importer] = imports
	}
	require.Contains(t, graph, folder)
	return graph
}
