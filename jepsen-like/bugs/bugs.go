// Package bugs shows that the harness can fail. It builds the server with a known bug, through the Go
// tool's overlay, so that the source holds no switch for it and is never changed.
package bugs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
	chaos "github.com/keelmq/keelmq/jepsen-like"
	"github.com/keelmq/keelmq/jepsen-like/check"
	"github.com/keelmq/keelmq/jepsen-like/nemesis"
	"github.com/keelmq/keelmq/jepsen-like/report"
	"github.com/keelmq/keelmq/jepsen-like/workload"
)

const (
	attempts = 5
	duration = 6 * time.Second
)

// Bug is a change to the server, and the run that should expose it.
type Bug struct {
	Name  string
	Edits []Edit
	// Faults and Workloads are as on the command line.
	Faults, Workloads []string
	// Retention is the nodes' --retention, or 0.
	Retention time.Duration
	// Shows lists the anomalies that count as catching it. Any other is a side effect.
	Shows []check.Kind
}

// Edit replaces text that occurs exactly once in a package.
type Edit struct{ Package, Old, New string }

// Sources returns the changed files, by path.
func (b Bug) Sources() (map[string]string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/keelmq/keelmq").Output()
	if err != nil {
		return nil, fmt.Errorf("this needs Go, and a clone of keelmq as the current folder: %w", err)
	}
	changed := map[string]string{}
	for _, edit := range b.Edits {
		if err := edit.apply(filepath.Join(strings.TrimSpace(string(root)), edit.Package), changed); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

func (e Edit) apply(dir string, changed map[string]string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	matches := 0
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		if filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			continue
		}
		source, ok := changed[path]
		if !ok {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			source = string(data)
		}
		if count := strings.Count(source, e.Old); count > 0 {
			matches, changed[path] = matches+count, strings.Replace(source, e.Old, e.New, 1)
		}
	}
	if matches != 1 {
		return fmt.Errorf("%q occurs %d times in package %s, not once: update jepsen-like/bugs/catalog.go", e.Old, matches, e.Package)
	}
	return nil
}

// build returns a node program with the bug. It leaves the changed files in dir, to be read.
func (b Bug) build(dir string) (string, error) {
	sources, err := b.Sources()
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return "", err
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, source := range sources {
		overlay.Replace[path] = filepath.Join(dir, filepath.Base(filepath.Dir(path))+"-"+filepath.Base(path)+".txt")
		if err := os.WriteFile(overlay.Replace[path], []byte(source), 0o644); err != nil {
			return "", err
		}
	}
	path := filepath.Join(dir, "overlay.json")
	data, err := json.Marshal(overlay)
	if err = errors.Join(err, os.WriteFile(path, data, 0o644)); err != nil {
		return "", err
	}
	return procs.Build(dir, "cmd/keelmq-chaos", "-overlay", path)
}

// Hunt runs a few seeds on a server with the bug, until one catches it. It returns the last run.
// workloads is the catalog in which the bug's are found.
func (b Bug) Hunt(ctx context.Context, dir string, workloads []workload.Workload) (run *report.Run, caught bool, err error) {
	config := chaos.Config{Duration: duration, Nodes: 3, Retention: b.Retention}
	if config.Faults, err = nemesis.Select(b.Faults); err != nil {
		return nil, false, err
	}
	if config.Workloads, err = workload.Select(workloads, b.Workloads); err != nil {
		return nil, false, err
	}
	if config.Rigged, err = b.build(dir); err != nil {
		return nil, false, err
	}
	defer os.Remove(config.Rigged)
	for config.Shipped = config.Rigged; config.Seed < attempts && !caught; {
		config.Seed++
		config.Dir = filepath.Join(dir, fmt.Sprintf("seed-%d", config.Seed))
		if run, err = chaos.Run(ctx, config); err != nil {
			return nil, false, err
		}
		caught = slices.ContainsFunc(run.Anomalies, func(a check.Anomaly) bool { return slices.Contains(b.Shows, a.Kind) })
	}
	return run, caught, nil
}
