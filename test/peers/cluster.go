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
	closers  []func()
}

type server struct {
	*procs.Process
	logPath string
}

// launch returns a cluster that has acknowledged a send. The caller must close it.
func launch(ctx context.Context, s system, parent string) (_ *cluster, err error) {
	c := &cluster{}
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
	for _, step := range []func(context.Context) error{func(ctx context.Context) error { return c.createTopic(ctx, sendTopic) }, c.probe} {
		if err := c.retry(ctx, step); err != nil {
			return nil, fmt.Errorf("no send was acknowledged: %w", err)
		}
	}
	c.startup = time.Since(c.launched)
	return c, nil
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
	return os.RemoveAll(c.dir)
}

// settle writes out dirty pages, so that they do not burden the next measurement.
func settle() { syscall.Sync() }
