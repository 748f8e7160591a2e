package compatgrpc

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/delay"
	"github.com/keelmq/keelmq/test/driver"
)

// patience bounds every wait. It exceeds the 60 s for which a push consumer's lost delivery stays invisible.
const patience = 120 * time.Second

// drivers has a function for each flavor that returns its driver, which all tests share.
var drivers = map[driver.Flavor]func() (*driver.Driver, error){}

func TestMain(m *testing.M) {
	if !delay.Isolated() {
		exitOn(driver.Download())
		if flag.Parse(); !testing.Short() {
			_, err := driver.Java55.Release.ServerClassPath()
			exitOn(err)
		}
	}
	exitOn(delay.Isolate())
	// Scenarios mostly wait for timers, so all can run at once.
	exitOn(flag.Set("test.parallel", "100"))
	logs, err := os.MkdirTemp("", "keelmq-compatgrpc-")
	exitOn(err)
	for _, f := range append([]driver.Flavor{driver.Java55}, driver.OverGRPC...) {
		drivers[f] = sync.OnceValues(func() (*driver.Driver, error) { return driver.Start(f, filepath.Join(logs, f.Name)) })
	}
	if procstest.Run(m) != 0 {
		fmt.Println("the clients' logs are in", logs)
	} else {
		_ = os.RemoveAll(logs) // drivers end with this process, and may write until then
	}
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func use(t testing.TB, f driver.Flavor) *driver.Driver {
	t.Helper()
	d, err := drivers[f]()
	require.NoError(t, err)
	return d
}

// eventually waits until check returns nil, and fails the test with check's last error otherwise.
func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		require.True(t, time.Now().Before(deadline), "after %s: %v", patience, err)
		time.Sleep(pause)
	}
}
