package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/test/delay"
)

const (
	replicas     = 3
	startTimeout = 3 * time.Minute
	// minFree is the disk space below which nothing more is measured.
	minFree = 5 << 30
)

// cluster owns the processes, ports and files of one running system.
type cluster struct {
	driver
	dir string
	// launched is when the first server was started.
	launched time.Time
	startup  time.Duration
	servers  []server
	// clients are the JVMs that make load.
	clients []server
	// replication is the addresses at which replicas reach each other, and link delays them by roundTrip.
	replication []string
	roundTrip   time.Duration
	link        *delay.Link
	topics      []string
	closers     []func()
}

type server struct {
	*procs.Process
	logPath string
}

// launch returns a cluster that has acknowledged a send, with that delay between its replicas. The caller must close it.
func launch(ctx context.Context, s system, parent string, roundTrip time.Duration) (_ *cluster, err error) {
	c := &cluster{roundTrip: roundTrip}
	if c.dir, err = scratch(parent); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.close())
		}
	}()
	if c.driver, err = s.start(ctx, c); err != nil {
		return nil, err
	}
	if err := c.ensureTopic(ctx, sendTopic); err != nil {
		return nil, err
	}
	if err := c.retry(ctx, c.probe); err != nil {
		return nil, fmt.Errorf("no send was acknowledged: %w", err)
	}
	c.startup = time.Since(c.launched)
	return c, nil
}

func (c *cluster) ensureTopic(ctx context.Context, name string) error {
	if slices.Contains(c.topics, name) {
		return nil
	}
	if err := c.retry(ctx, func(ctx context.Context) error { return c.createTopic(ctx, name) }); err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	c.topics = append(c.topics, name)
	return nil
}

// replicateOn names the addresses that only replicas connect to. A system calls it before it starts a server.
func (c *cluster) replicateOn(addrs ...string) (err error) {
	if c.replication = addrs; c.roundTrip > 0 {
		c.link, err = delay.Start(c.roundTrip, addrs...)
	}
	return err
}

// setRoundTrip changes the delay between replicas, which keep their connections.
func (c *cluster) setRoundTrip(roundTrip time.Duration) error {
	if roundTrip == c.roundTrip {
		return nil
	}
	if old := c.link; old != nil {
		c.link = nil
		if err := old.Close(); err != nil {
			return err
		}
	}
	c.roundTrip = roundTrip
	return c.replicateOn(c.replication...)
}

func scratch(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "data-")
}

// retry repeats try until it succeeds, a server exits or the time to start is over.
func (c *cluster) retry(ctx context.Context, try func(context.Context) error) error {
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if fatal := errors.Join(ctx.Err(), c.check()); fatal != nil || time.Since(began) > startTimeout {
			return errors.Join(fatal, err)
		}
		// Asking often would slow a slow starter further.
		time.Sleep(min(time.Since(began)/50+5*time.Millisecond, 200*time.Millisecond))
	}
}

// check fails if a server has exited or the disk is nearly full.
func (c *cluster) check() error {
	for _, s := range c.servers {
		if exited, how := s.Exited(); exited {
			return errors.Join(fmt.Errorf("a server exited; %s", logTail(s.logPath)), how)
		}
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(c.dir, &disk); err != nil {
		return err
	}
	if disk.Bavail*uint64(disk.Bsize) < minFree {
		return fmt.Errorf("less than %d GiB is free under %s", minFree>>30, c.dir)
	}
	return nil
}

func logTail(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%s ends:\n%s", filepath.Base(path), text[max(0, len(text)-2000):])
}

func (c *cluster) reserve(n int) (*procs.Ports, error) {
	ports, err := procs.Reserve(n)
	if err == nil {
		c.onClose(ports.Release)
	}
	return ports, err
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) write(name string, lines ...string) (path string, err error) {
	return c.path(name), os.WriteFile(c.path(name), []byte(strings.Join(lines, "\n")+"\n"), 0o644)
}

// serve starts a server.
func (c *cluster) serve(name string, cmd *exec.Cmd) error {
	if c.launched.IsZero() {
		c.launched = time.Now()
	}
	logPath := c.path(name + ".log")
	process, err := procs.Run(cmd, logPath)
	if err == nil {
		c.servers = append(c.servers, server{process, logPath})
		c.onClose(process.Kill)
	}
	return err
}

// javaOptions are those of every JVM: a heap of fixed size, G1, and no name lookup beyond this machine.
func (c *cluster) javaOptions(heap string, more ...string) ([]string, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	hosts, err := c.write("hosts", "127.0.0.1 localhost "+host)
	return append([]string{"-Xms" + heap, "-Xmx" + heap, "-XX:+UseG1GC", "-Djava.net.preferIPv4Stack=true", "-Djdk.net.hosts.file=" + hosts}, more...), err
}

func (c *cluster) onClose(f func()) { c.closers = append(c.closers, f) }

// close leaves nothing behind, not even work for the disk.
func (c *cluster) close() error {
	for _, f := range slices.Backward(c.closers) {
		f()
	}
	defer settle()
	return errors.Join(c.setRoundTrip(0), os.RemoveAll(c.dir))
}

// settle writes out dirty pages, so that they do not burden the next measurement.
func settle() { syscall.Sync() }
