package procs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// guardScript kills process $0 if standard input ends before a line arrives, which happens only when the
// parent dies first. Unlike Linux's parent-death signal, it works on macOS too.
const guardScript = `trap '' INT TERM HUP QUIT; read -r _ || kill -9 "$0"`

// Process is a child process that does not outlive this one, however this one ends.
// Its methods are safe for concurrent use.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done closes
}

// Run starts cmd. Its standard error, and its standard output unless cmd has one, are appended to logPath.
func Run(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stderr = log
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	dismiss, err := guard(cmd.Process.Pid)
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{cmd: cmd, done: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		dismiss()
		close(p.done)
	}()
	return p, nil
}

func guard(pid int) (dismiss func(), err error) {
	cmd := exec.Command("/bin/sh", "-c", guardScript, strconv.Itoa(pid))
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the guard of process %d: %w", pid, err)
	}
	return func() {
		_, _ = io.WriteString(stdin, "\n")
		_ = cmd.Wait()
	}, nil
}

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exited reports whether the process has exited and, if so, how: nil for status 0, else an *exec.ExitError.
func (p *Process) Exited() (bool, error) {
	select {
	case <-p.done:
		return true, p.err
	default:
		return false, nil
	}
}

// Signal sends sig. It fails with os.ErrProcessDone if the process has exited.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Kill is kill -9, and returns once the process is gone. It does nothing to one that has exited.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM and waits. It returns nil only for exit status 0. If ctx ends first, it kills the process.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("killed, as it was still running after SIGTERM: %w", ctx.Err())
	}
}

// Freeze suspends the process with SIGSTOP. Its sockets stay open.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }
