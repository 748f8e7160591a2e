package sdk

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

// The program and the test in the SDK's manual work in a module of their own.
func TestManual(t *testing.T) {
	t.Parallel()
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	manual, err := os.ReadFile(filepath.Join(root, "docs", "sdk.md"))
	require.NoError(t, err)
	files := regexp.MustCompile("(?s)Save this as `(\\w+\\.go)`.*?```go\n(.*?)```").FindAllSubmatch(manual, -1)
	require.Len(t, files, 2)

	dir := t.TempDir()
	for _, file := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, string(file[1])), file[2], 0o644))
	}
	// With the root's checksums and -mod=mod, the module needs nothing that is not downloaded yet.
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.sum"), sums, 0o644))
	goTool := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return string(out)
	}
	goTool("mod", "init", "example.com/shop")
	goTool("mod", "edit", "-require", "github.com/keelmq/keelmq@v0.0.0", "-replace", "github.com/keelmq/keelmq="+root)

	const want = "order-7 created\norder-7 paid\norder-7 shipped\n"
	assert.Contains(t, goTool("run", "-mod=mod", ".", procstest.Start(t, procs.Options{Size: 1}).NameServers()[0]), want)
	assert.Contains(t, goTool("test", "-mod=mod", "-v"), want)
}
