package rocketmq

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

const startTimeout = 2 * time.Minute

// starting lets one server at a time start: several at once starve the programs under test.
var starting sync.Mutex

// Server is a stock name server, broker or proxy. It is killed when the test ends.
type Server struct {
	Addr string

	release Release
	home    string
	program string
	config  []string
	proc    *procs.Process
}

// NameServer is a stock name server.
type NameServer struct{ Server }

// Broker is a stock master broker with small files.
type Broker struct{ Server }

// NewNameServer returns a name server, not yet started, that keeps its files under home.
func (r Release) NewNameServer(t testing.TB, home string) *NameServer {
	t.Helper()
	ports := reserve(t, 1)
	s := &NameServer{Server{
		Addr: ports.Addr(0), release: r, home: home,
		program: "namesrv",
		config:  []string{fmt.Sprint("listenPort=", ports.Port(0))},
	}}
	s.own(t)
	return s
}

// NewBroker returns a broker, not yet started, that keeps its files under home.
// settings are further lines for its configuration file.
func (r Release) NewBroker(t testing.TB, home, name string, settings ...string) *Broker {
	t.Helper()
	return r.newBroker(t, home, "broker", name, settings)
}

func (r Release) newBroker(t testing.TB, home, program, name string, settings []string) *Broker {
	t.Helper()
	// A broker also listens two below its port.
	ports := reserve(t, 4)
	store := t.TempDir()
	b := &Broker{Server{
		Addr: ports.Addr(2), release: r, home: home,
		program: program,
		config: append([]string{
			"brokerName=" + name,
			fmt.Sprint("listenPort=", ports.Port(2)),
			fmt.Sprint("haListenPort=", ports.Port(3)),
			"storePathRootDir=" + store,
			"storePathCommitLog=" + filepath.Join(store, "commitlog"),
			"mappedFileSizeCommitLog=33554432",
			"mappedFileSizeConsumeQueue=200000",
			"maxHashSlotNum=10000",
			"maxIndexNum=100000",
			// On a busy machine the broker would shed sends that waited 200 ms.
			"brokerFastFailureEnable=false",
		}, settings...),
	}}
	b.own(t)
	return b
}

func reserve(t testing.TB, n int) *procs.Ports {
	ports, err := procs.Reserve(n)
	require.NoError(t, err)
	t.Cleanup(ports.Release)
	return ports
}

func (s *Server) own(t testing.TB) {
	procstest.ShowLogOnFailure(t, s.logPath())
	t.Cleanup(s.Kill)
}

func (s *Server) logPath() string { return filepath.Join(s.home, s.program+".log") }

// Start returns once the name server listens.
func (s *NameServer) Start(t testing.TB) {
	t.Helper()
	s.start(t, NameServerProgram(s.config...))
}

// Start returns once the broker listens. It registers with nameServers.
func (b *Broker) Start(t testing.TB, nameServers []string) {
	t.Helper()
	program, err := BrokerProgram(nameServers, b.config...)
	require.NoError(t, err)
	b.start(t, program)
}

func (s *Server) start(t testing.TB, p Program) {
	t.Helper()
	cmd, err := s.release.Command(p, s.home, quick...)
	require.NoError(t, err)

	boots := func() int {
		log, _ := os.ReadFile(s.logPath())
		return bytes.Count(log, []byte(p.started()))
	}
	before := boots()
	starting.Lock()
	defer starting.Unlock()
	s.proc, err = procs.Run(cmd, s.logPath())
	require.NoError(t, err)
	timeout := time.After(startTimeout)
	for boots() == before {
		select {
		case <-s.proc.Done():
			t.Fatalf("%s %s exited", s.program, s.release.Server)
		case <-timeout:
			t.Fatalf("%s %s did not start in %s", s.program, s.release.Server, startTimeout)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Stop sends SIGTERM, as mqshutdown does, and waits.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	require.EqualError(t, s.proc.Stop(ctx), "exit status 143", "a JVM's status after SIGTERM")
}

// Kill is kill -9.
func (s *Server) Kill() {
	if s.proc != nil {
		s.proc.Kill()
	}
}
