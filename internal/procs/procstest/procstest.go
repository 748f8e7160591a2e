// Package procstest ties groups of keelmq processes to tests. A package that uses it needs
//
//	func TestMain(m *testing.M) { procstest.Main(m) }
//
// KEELMQ_TEST_BINARY names a program to run instead of one built from the source.
package procstest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
)

const (
	readyTimeout = time.Minute
	logTailLines = 20
)

var buildDir string

var build = sync.OnceValues(func() (binary string, err error) {
	if binary := os.Getenv("KEELMQ_TEST_BINARY"); binary != "" {
		return filepath.Abs(binary)
	}
	if buildDir, err = os.MkdirTemp("", "keelmq-build-"); err != nil {
		return "", err
	}
	return procs.Build(buildDir, "cmd/keelmq")
})

// Main runs the tests, then removes the binary.
func Main(m *testing.M) { Run(m) }

// Run is Main for a TestMain that has more to do. It returns the exit code.
func Run(m *testing.M) int {
	code := m.Run()
	if err := os.RemoveAll(buildDir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return code
}

// Binary returns the keelmq program, built once for each test process.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// New returns a group that is not yet started, and is closed when the test ends.
// Dir and Binary have defaults. A failed test shows the end of each node's log.
func New(t testing.TB, opts procs.Options) *procs.Group {
	t.Helper()
	if opts.Binary == "" {
		opts.Binary = Binary(t)
	}
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	g, err := procs.New(opts)
	if err != nil {
		t.Fatal(err)
	}
	for _, n := range g.Nodes {
		ShowLogOnFailure(t, n.LogPath)
	}
	t.Cleanup(g.Close)
	return g
}

// Start is New, and returns once every node is ready.
func Start(t testing.TB, opts procs.Options) *procs.Group {
	t.Helper()
	g := New(t, opts)
	Up(t, g)
	return g
}

// Up starts the nodes that are not running, and returns once every node is ready.
func Up(t testing.TB, g *procs.Group) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), readyTimeout)
	defer cancel()
	if err := g.Start(); err != nil {
		t.Fatal(err)
	}
	if err := g.WaitReady(ctx); err != nil {
		t.Fatal(err)
	}
}

// Leader waits for the group's leader.
func Leader(t testing.TB, g *procs.Group) *procs.Node {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), readyTimeout)
	defer cancel()
	leader, err := g.Leader(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return leader
}

// ShowLogOnFailure prints the end of a log file if the test fails.
func ShowLogOnFailure(t testing.TB, path string) {
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return // the process never started
		}
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		t.Logf("end of %s:\n%s", path, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
	})
}
