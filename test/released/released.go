// Package released builds an earlier keelmq from this repository's history, into test/.cache.
package released

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/keelmq/keelmq/test/maven"
)

// Format1 is the commit that was released with format 1.
const Format1 = "546ad05"

// Build returns the program of a commit. Only the first call builds it.
func Build(commit string) (binary string, err error) {
	module, err := maven.ModuleDir()
	if err != nil {
		return "", err
	}
	binary = filepath.Join(module, ".cache", "bin", "keelmq-"+commit)
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if err := os.MkdirAll(filepath.Dir(binary), 0o755); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(filepath.Dir(binary), "source-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	archive := filepath.Join(dir, "source.tar")
	for _, args := range [][]string{
		{"git", "-C", filepath.Dir(module), "archive", "-o", archive, commit},
		{"tar", "-C", dir, "--no-same-owner", "-xf", archive},
		// The folder is inside a work tree of another commit, which the program must not name as its own.
		{"go", "build", "-C", dir, "-trimpath", "-buildvcs=false", "-o", "keelmq", "./cmd/keelmq"},
	} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s, which needs the repository's history: %s: %w\n%s", commit, args, err, output)
		}
	}
	return binary, os.Rename(filepath.Join(dir, "keelmq"), binary)
}
