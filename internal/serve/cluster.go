package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/internal/procs"
)

const (
	clusterSize = 3
	stopTimeout = 15 * time.Second
)

// member is one process of the local cluster.
type member struct {
	name, namesrv, broker, peer, http string
	log                               string
	command                           *exec.Cmd
	process                           *procs.Process
}

// Cluster returns the cluster command.
func Cluster() *cli.Command {
	return &cli.Command{
		Name:      "cluster",
		Usage:     "Run three nodes on this machine, to try keelmq out",
		ArgsUsage: "[-- flags for serve]",
		Description: `Runs three serve processes on loopback until Ctrl-C. Their data stays for the next run.

   keelmq cluster
   keelmq cluster --data /tmp/try -- --retention 1h`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "data", Value: "./keelmq-cluster", Usage: "`folder` for the nodes' data and logs"},
			&cli.IntFlag{Name: "port-offset", Usage: "`number` to add to every port, if the usual ones are taken"},
		},
		Action: func(c *cli.Context) error {
			ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			members, err := planCluster(c.String("data"), c.Int("port-offset"), c.Args().Slice())
			if err != nil {
				return err
			}
			err = runCluster(ctx, c.App.Writer, members)
			return errors.Join(err, stopCluster(members))
		},
	}
}

func planCluster(dir string, portOffset int, extra []string) ([]*member, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	addr := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port+portOffset)) }
	var members []*member
	var peers []string
	for i := range clusterSize {
		m := &member{name: fmt.Sprint("n", i), namesrv: addr(9876 + i), broker: addr(10911 + 10*i), peer: addr(10912 + 10*i), http: addr(9880 + i)}
		members, peers = append(members, m), append(peers, m.name+"="+m.peer)
		// Another cluster on these ports would otherwise answer for this one.
		for _, addr := range []string{m.namesrv, m.broker, m.peer, m.http} {
			listener, err := net.Listen("tcp", addr)
			if err != nil {
				return nil, fmt.Errorf("%w: stop what is using it, or pass --port-offset", err)
			}
			listener.Close()
		}
	}
	for _, m := range members {
		m.log = filepath.Join(dir, m.name+".log")
		m.command = exec.Command(self, append([]string{
			"serve", "--id", m.name, "--data", filepath.Join(dir, m.name), "--peers", strings.Join(peers, ","),
			"--namesrv-addr", m.namesrv, "--broker-addr", m.broker, "--http-addr", m.http,
		}, extra...)...)
	}
	return members, os.MkdirAll(dir, 0o700)
}

func runCluster(ctx context.Context, out io.Writer, members []*member) (err error) {
	exited := make(chan *member, len(members))
	for _, m := range members {
		if m.process, err = procs.Run(m.command, m.log); err != nil {
			return err
		}
		go func() {
			<-m.process.Done()
			exited <- m
		}()
	}
	for _, m := range members {
		for !m.ready(ctx) {
			select {
			case m := <-exited:
				return fmt.Errorf("%s did not start: %s", m.name, m.lastLine())
			case <-ctx.Done():
				return nil
			case <-time.After(20 * time.Millisecond):
			}
		}
	}
	printWelcome(out, members)
	for running := len(members); running > 0; running-- {
		select {
		case m := <-exited:
			if ctx.Err() != nil {
				return nil //nolint:nilerr // a terminal sends Ctrl-C to the nodes too
			}
			_, cause := m.process.Exited()
			fmt.Fprintf(out, "\n%s has ended (%v); its log is %s. To bring it back:\n  %s\n", m.name, cause, m.log, m.command)
			m.process = nil
		case <-ctx.Done():
			fmt.Fprintln(out, "\nStopping.")
			return nil
		}
	}
	return errors.New("all nodes have ended")
}

func printWelcome(out io.Writer, members []*member) {
	fmt.Fprintln(out, "The cluster is ready.\n\n  NODE  PID      NAME SERVER      BROKER           LOG")
	var names []string
	for _, m := range members {
		fmt.Fprintf(out, "  %-5s %-8d %-16s %-16s %s\n", m.name, m.process.Pid(), m.namesrv, m.broker, m.log)
		names = append(names, m.namesrv)
	}
	fmt.Fprintf(out, `
In another terminal:

  export NAMESRV_ADDR='%[2]s'
  %[1]s status
  %[1]s send orders hello
  %[1]s consume orders
  %[1]s bench send

The console is at http://%[3]s/.
RocketMQ clients need only that name server address. Ctrl-C stops the cluster.
`, os.Args[0], strings.Join(names, ";"), members[0].http)
}

func (m *member) ready(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+m.http+"/readyz", nil)
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (m *member) lastLine() string {
	log, err := os.ReadFile(m.log)
	if err != nil {
		return err.Error()
	}
	text := strings.TrimSpace(string(log))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// stopCluster signals twice: with all nodes going, clients have nowhere to move.
func stopCluster(members []*member) error {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	faults := make(chan error, len(members))
	for _, m := range members {
		go func() {
			if m.process == nil || m.process.Signal(os.Interrupt) != nil {
				faults <- nil
			} else if err := m.process.Stop(ctx); err != nil {
				faults <- fmt.Errorf("%s did not stop cleanly (%w): see %s", m.name, err, m.log)
			} else {
				faults <- nil
			}
		}()
	}
	var err error
	for range members {
		err = errors.Join(err, <-faults)
	}
	return err
}
