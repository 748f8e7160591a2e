package procs

import (
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/keelmq/keelmq"

// Build compiles a main package of the root module, such as "cmd/keelmq", into dir and returns the
// program's path. It works from the root module and from any module that requires it.
func Build(dir, pkg string, buildFlags ...string) (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("find the source of %s: %w", module, err)
	}
	binary, err := filepath.Abs(filepath.Join(dir, path.Base(pkg)))
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", slices.Concat([]string{"build", "-ldflags=-w", "-o", binary}, buildFlags, []string{"./" + pkg})...)
	cmd.Dir = strings.TrimSpace(string(root))
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}
