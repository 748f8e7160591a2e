// Package bugs shows that the harness can fail. It builds the server with a known bug, through the Go
// tool's overlay, so that the source holds no switch for it and is never changed.
package bugs

import (
	"bytes"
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
	// RoundTrip is the time added between the nodes.
	RoundTrip time.Duration
	// Test, if set, names a test of raftlog that must fail, in place of a run. It is for a rule whose
	// breach no history shows, because another rule backs it up or a node stops first.
	Test string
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

// overlay returns the file for the Go tool's flag. It leaves the changed files in dir, to be read.
func (b Bug) overlay(dir string) (string, error) {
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
	return path, errors.Join(err, os.WriteFile(path, data, 0o644))
}

// Hunt tries to catch the bug, and says what it found. workloads is the catalog in which the bug's are.
func (b Bug) Hunt(ctx context.Context, dir string, workloads []workload.Workload) (findings string, caught bool, err error) {
	overlay, err := b.overlay(dir)
	if err != nil {
		return "", false, err
	}
	if b.Test != "" {
		return b.runTest(ctx, dir, overlay)
	}
	run, caught, err := b.runSeeds(ctx, dir, overlay, workloads)
	if err != nil {
		return "", false, err
	}
	return fmt.Sprintf("(seed %d): %s; %s", run.Seed, run.Findings(), run.Path), caught, nil
}

func (b Bug) runTest(ctx context.Context, dir, overlay string) (findings string, caught bool, err error) {
	test := exec.CommandContext(ctx, "go", "test", "-vet=off", "-v", "-overlay", overlay, "-run", "^"+b.Test+"$", "github.com/keelmq/keelmq/raftlog")
	output, failure := test.CombinedOutput()
	path := filepath.Join(dir, "test.log")
	caught = bytes.Contains(output, []byte("--- FAIL: "+b.Test))
	if !caught && !bytes.Contains(output, []byte("--- PASS: "+b.Test)) {
		err = errors.Join(fmt.Errorf("%s did not run: see %s", b.Test, path), failure)
	}
	return fmt.Sprintf("(%s): %s", b.Test, path), caught, errors.Join(err, os.WriteFile(path, output, 0o644))
}

// runSeeds runs a few on a server with the bug, until one catches it. It returns the last run.
func (b Bug) runSeeds(ctx context.Context, dir, overlay string, workloads []workload.Workload) (run *report.Run, caught bool, err error) {
	config := chaos.Config{Duration: duration, Nodes: 3, Retention: b.Retention, RoundTrip: b.RoundTrip}
	if config.Faults, err = nemesis.Select(b.Faults); err != nil {
		return nil, false, err
	}
	if config.Workloads, err = workload.Select(workloads, b.Workloads); err != nil {
		return nil, false, err
	}
	if config.Rigged, err = procs.Build(dir, "cmd/keelmq-chaos", "-overlay", overlay); err != nil {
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
