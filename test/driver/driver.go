// Package driver lets a test use any official RocketMQ client through one API, so that each scenario is
// written once.
//
// A library runs in a long-lived driver program, in one of the folders here, that reads one JSON Request
// a line and writes one JSON Reply a line, in any order. Each client that it opens has connections and a
// client ID of its own, as if it were a separate application.
//
// To add a call: give it an op and a method here, and a case in each program.
package driver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
)

// callTimeout is well above every timeout of the libraries.
const callTimeout = 90 * time.Second

// Driver is a running driver program. It and its clients are safe for concurrent use.
type Driver struct {
	Flavor

	dir    string
	proc   *procs.Process
	lastID atomic.Int64

	writeMu  sync.Mutex
	requests *json.Encoder

	mu        sync.Mutex
	waiting   map[int64]chan Reply
	listeners map[int64]func(Reply)
}

// Start builds and runs the flavor's driver program. dir gets the program and the library's logs.
func Start(f Flavor, dir string) (*Driver, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	cmd, err := f.build(dir)
	if err != nil {
		return nil, err
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	proc, err := procs.Run(cmd, filepath.Join(dir, "driver.log"))
	if err != nil {
		return nil, err
	}
	d := &Driver{
		Flavor: f, dir: dir, proc: proc, requests: json.NewEncoder(stdin),
		waiting: map[int64]chan Reply{}, listeners: map[int64]func(Reply){},
	}
	go d.read(stdout)
	return d, nil
}

// Close kills the driver program.
func (d *Driver) Close() { d.proc.Kill() }

// Library returns the library's version and header encoding, as it reports them.
func (d *Driver) Library(t testing.TB) string {
	t.Helper()
	return client{driver: d}.must(t, Request{Op: "library"}).Library
}

func (d *Driver) read(stdout io.Reader) {
	// Whatever ends the replies, calls must fail at once.
	defer d.Close()
	replies := json.NewDecoder(stdout)
	for {
		var reply Reply
		if replies.Decode(&reply) != nil {
			return
		}
		d.mu.Lock()
		answer, listener := d.waiting[reply.ID], d.listeners[reply.ID]
		d.mu.Unlock()
		switch {
		case reply.Event != "" && listener != nil:
			listener(reply)
		case reply.Event == "" && answer != nil:
			answer <- reply
		}
	}
}

// call sends req and waits for its answer. listener, if any, gets the events of the client that req opens.
func (d *Driver) call(req Request, listener func(Reply)) (Reply, error) {
	req.ID = d.lastID.Add(1)
	answer := make(chan Reply, 1)
	d.mu.Lock()
	d.waiting[req.ID] = answer
	if listener != nil {
		d.listeners[req.ID] = listener
	}
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.waiting, req.ID)
	}()

	d.writeMu.Lock()
	err := d.requests.Encode(req)
	d.writeMu.Unlock()
	if err == nil {
		select {
		case reply := <-answer:
			if reply.Error == "" {
				return reply, nil
			}
			return reply, fmt.Errorf("%s %s: %s", d.Name, req.Op, reply.Error)
		case <-d.proc.Done():
			err = errors.New("the driver program exited")
		case <-time.After(callTimeout):
			err = errors.New("no answer from the driver program")
		}
	}
	return Reply{}, fmt.Errorf("%s %s (logs in %s): %w", d.Name, req.Op, d.dir, err)
}

// client is what producers, consumers, readers and admins have in common.
type client struct {
	driver *Driver
	id     int64
	closed *sync.Once
}

// open starts a client that is closed when the test ends.
func (d *Driver) open(t testing.TB, op string, config Config, listener func(Reply)) client {
	t.Helper()
	c, err := d.tryOpen(t, op, config, listener)
	require.NoError(t, err)
	return c
}

func (d *Driver) tryOpen(t testing.TB, op string, config Config, listener func(Reply)) (client, error) {
	t.Helper()
	if d.grpcLanguage == "" {
		require.NotEmpty(t, config.NameServers, "without name servers, a client looks for them on the internet")
	}
	if !d.isJava() {
		require.Equal(t, d.Flavor == GoTLS, config.TLS, "only Java and the flavor GoTLS use TLS, and GoTLS always does")
	}
	if config.Tags == "" {
		config.Tags = "*"
	}
	reply, err := d.call(Request{Op: op, Config: config}, listener)
	c := client{driver: d, id: reply.ID, closed: new(sync.Once)}
	switch {
	case err != nil:
	case d.grpcLanguage == "":
		t.Cleanup(func() { c.Close(t) })
	default: // a push consumer would make the test wait for its held receive, up to 20 s
		t.Cleanup(func() { go c.closed.Do(func() { _, _ = c.call(Request{Op: "close"}) }) })
	}
	return c, err
}

// Close shuts the client down cleanly.
func (c client) Close(t testing.TB) {
	t.Helper()
	c.closed.Do(func() { c.must(t, Request{Op: "close"}) })
}

func (c client) call(req Request) (Reply, error) {
	req.Client = c.id
	return c.driver.call(req, nil)
}

func (c client) must(t testing.TB, req Request) Reply {
	t.Helper()
	reply, err := c.call(req)
	require.NoError(t, err)
	return reply
}
