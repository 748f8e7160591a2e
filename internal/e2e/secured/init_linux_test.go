package secured

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/remoting"
)

func TestMain(m *testing.M) { procstest.Main(m) }

const (
	// patience only bounds a test that is going to fail.
	patience = time.Minute
	// The ports lie 3,000 above the usual ones, which a developer's own servers may have.
	portOffset = "3000"
)

// site is a folder from init. Each node has a loopback address of its own, as Linux allows.
type site struct {
	*testing.T
	dir, subnet string
	web         *http.Client
}

func (s *site) host(n int) string { return fmt.Sprint(s.subnet, n+1) }
func (s *site) arg(n int) string  { return fmt.Sprint("n", n, "=", s.host(n)) }

func (s *site) start(dir string, n int, flags ...string) (process *procs.Process, log string) {
	log = filepath.Join(s.TempDir(), fmt.Sprint("n", n, ".log"))
	config := filepath.Join(dir, fmt.Sprint("n", n), "keelmq.conf")
	process, err := procs.Run(exec.Command(procstest.Binary(s), append([]string{"serve", "-c", config, "--leader-idle", "2s"}, flags...)...), log)
	require.NoError(s, err)
	procstest.ShowLogOnFailure(s, log)
	s.Cleanup(process.Kill)
	return process, log
}

// try runs a script in a shell that has read the admin's file.
func (s *site) try(script string) (string, error) {
	shell := exec.Command("/bin/sh", "-ec", `keelmq() { "$0" "$@"; }; . "$1"; `+script, procstest.Binary(s), filepath.Join(s.dir, "admin.env"))
	output, err := shell.CombinedOutput()
	return string(output), err
}

func (s *site) run(script string) string {
	s.Helper()
	output, err := s.try(script)
	require.NoError(s, err, output)
	return output
}

func (s *site) await(script string) {
	s.Helper()
	require.EventuallyWithT(s, func(c *assert.CollectT) {
		output, err := s.try(script)
		assert.NoError(c, err, output)
	}, patience, 100*time.Millisecond)
}

// bench gives a run longer if it saw no message, since a stall of the machine can fill a short one.
func (s *site) bench() {
	s.Helper()
	for d := 300 * time.Millisecond; ; d *= 2 {
		output, err := s.try("keelmq bench e2e --warmup 0s --in-flight 1 --size 40KiB --duration " + d.String())
		if d > patience/2 || !strings.Contains(output, "no message was measured") {
			require.NoError(s, err, output)
			return
		}
	}
}

// leader waits until n0 knows which of the founders leads: during an election it knows none.
func (s *site) leader() int {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		var status remoting.NodeStatus
		_, body := s.get("https", 0, "/status")
		require.NoError(s, json.Unmarshal([]byte(body), &status))
		if n := slices.Index([]string{"n0", "n1", "n2"}, status.Leader); n >= 0 {
			return n
		}
		require.True(s, time.Now().Before(deadline), "no leader: %s", body)
	}
}

func (s *site) get(scheme string, n int, path string) (status int, body string) {
	secret, err := acl.ReadSecret(filepath.Join(s.dir, "admin.secret"))
	require.NoError(s, err)
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, scheme+"://"+s.host(n)+":12880"+path, nil)
	require.NoError(s, err)
	request.SetBasicAuth("keelmq-admin", string(secret))
	response, err := s.web.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, string(text)
}

func TestClusterFromInit(t *testing.T) {
	s := &site{T: t, subnet: fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250))}
	s.dir = procstest.Init(t, "--port-offset", portOffset, s.arg(0), s.arg(1), s.arg(2))
	trust, err := secure.Trusting(filepath.Join(s.dir, "ca.crt"))
	require.NoError(t, err)
	s.web = &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	var nodes []*procs.Process
	for n := range 3 {
		process, _ := s.start(s.dir, n)
		nodes = append(nodes, process)
	}
	s.await("keelmq status")
	s.run("keelmq send orders before")
	s.bench()

	other := procstest.Init(t, "--port-offset", portOffset, s.arg(0), s.arg(9))
	for script, want := range map[string]string{
		"unset KEELMQ_TLS_CA_FILE; keelmq topic list --timeout 5s":        "enforces TLS",
		"keelmq topic list --tls-ca-file " + other + "/ca.crt":            "unknown authority",
		"unset KEELMQ_ACCESS_KEY KEELMQ_SECRET_FILE; keelmq topic list":   "sign",
		"unset KEELMQ_TLS_CA_FILE; KEELMQ_TLS=true keelmq send orders no": "--tls-ca-file",
	} {
		output, err := s.try(script)
		assert.Error(t, err, script)
		assert.Contains(t, output, want)
	}

	var status remoting.NodeStatus
	for n := range 3 {
		code, body := s.get("https", n, "/api/queues?topic=orders")
		assert.Equal(t, http.StatusOK, code, "the console reaches the leader: %s", body)
		code, _ = s.get("http", n, "/api/node")
		assert.Equal(t, http.StatusForbidden, code)
		code, _ = s.get("http", n, "/healthz")
		assert.Equal(t, http.StatusOK, code)
		_, body = s.get("https", n, "/status")
		require.NoError(t, json.Unmarshal([]byte(body), &status))
	}

	// A node from another run of init, with the same names, is not taken in.
	_, log := s.start(other, 9)
	s.await("keelmq member add " + s.arg(9) + ":13912 2>&1 | grep 'another cluster key'")
	s.await("grep 'refused a peer.*another cluster key' " + log)

	s.run("keelmq init --add --port-offset " + portOffset + " --out " + s.dir + " " + s.arg(3) + " " + s.arg(4))
	s.start(s.dir, 3)
	s.await("keelmq member add " + s.arg(3) + ":13912 --non-voting")

	leader := s.leader()
	nodes[leader].Kill()
	s.run("keelmq send orders after --timeout 1m")
	output := s.run("keelmq consume orders --timeout 1m")
	assert.Contains(t, output, "before")
	assert.Contains(t, output, "after")

	// A second group registers with the first one's name servers.
	names := net.JoinHostPort(s.host((leader+1)%3), "12876")
	s.start(s.dir, 4, "--peers", s.arg(4)+":13912", "--broker-name", "broker-b", "--namesrv", names, "--namesrv-tls")
	s.await("keelmq status | grep broker-b")
}

func TestLocalClusterWithProtection(t *testing.T) {
	keys, secret := procstest.NewKeys(t), filepath.Join(t.TempDir(), "admin's secret")
	require.NoError(t, os.WriteFile(secret, []byte(acl.NewSecret()), 0o600))
	log := filepath.Join(t.TempDir(), "cluster.log")
	// Between the usual ports and those that other tests reserve.
	args := []string{"cluster", "--data", t.TempDir(), "--port-offset", fmt.Sprint(4000 + 40*rand.IntN(125)), "--"}
	args = slices.Concat(args, keys.PeerFlags, keys.ClientFlags, []string{"--tls-ca-file", keys.CAFile, "--admin-key", "root", "--admin-secret-file", secret})
	process, err := procs.Run(exec.Command(procstest.Binary(t), args...), log)
	require.NoError(t, err)
	procstest.ShowLogOnFailure(t, log)
	defer func() { assert.NoError(t, process.Stop(t.Context())) }()

	var welcome string
	require.Eventually(t, func() bool {
		text, _ := os.ReadFile(log) // it exists
		welcome = string(text)
		return strings.Contains(welcome, "Ctrl-C stops")
	}, patience, 20*time.Millisecond)
	assert.Contains(t, welcome, "https://")
	var script string
	for line := range strings.Lines(welcome) {
		if strings.Contains(line, "export ") || strings.Contains(line, " orders") {
			script += line
		}
	}
	output, err := exec.Command("/bin/sh", "-ec", script).CombinedOutput()
	require.NoError(t, err, string(output))
	assert.Regexp(t, "(?s)Sent.*hello", string(output))
}
