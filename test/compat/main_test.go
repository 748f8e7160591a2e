package compat

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

const (
	// patience bounds a wait for something that needs no timer of a client, or only a short one.
	patience = 45 * time.Second
	// pollPatience bounds a wait that may take a route poll, a heartbeat and a rebalance (30, 30 and 20 s).
	pollPatience = 120 * time.Second
)

// runDir holds the logs of this run.
var runDir string

func TestMain(m *testing.M) {
	// Scenarios mostly wait for the clients' timers, but each has servers, and even idle ones add up.
	if err := flag.Set("test.parallel", strconv.Itoa(3*runtime.NumCPU())); err != nil {
		log.Fatal(err)
	}
	var err error
	if runDir, err = os.MkdirTemp("", "keelmq-compat-"); err != nil {
		log.Fatal(err)
	}
	code := procstest.Run(m)
	for _, start := range drivers.Range {
		if d, err := start.(driverStart)(); err == nil {
			d.Close()
		}
	}
	if code != 0 {
		fmt.Println("logs are in", runDir)
	} else if err := os.RemoveAll(runDir); err != nil {
		log.Fatal(err)
	}
}

// logDir returns a new folder for the logs of a test's process.
func logDir(t testing.TB, name string) string {
	dir, err := os.MkdirTemp(runDir, uniqueName(t)+"-"+name+"-") //nolint:usetesting // logs outlive a failed test
	require.NoError(t, err)
	return dir
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9-]+`)

// uniqueName returns a name for the test's topic and groups.
func uniqueName(t testing.TB) string { return notInNames.ReplaceAllString(t.Name(), "_") }

type driverStart = func() (*driver.Driver, error)

// drivers has a driverStart for each flavor that has been used.
var drivers sync.Map

// use returns the flavor's driver, which all tests share.
func use(t testing.TB, f driver.Flavor) *driver.Driver {
	t.Helper()
	start, _ := drivers.LoadOrStore(f, sync.OnceValues(func() (*driver.Driver, error) { return driver.Start(f, filepath.Join(runDir, f.Name)) }))
	d, err := start.(driverStart)()
	require.NoError(t, err)
	return d
}

// eventually waits until check returns nil, and fails the test with check's last error otherwise.
func eventually(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", limit, err)
		}
		time.Sleep(pause)
	}
}

// unless returns an error if ok is false.
func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
