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
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/node"
)

const (
	clusterSize = 3
	stopTimeout = 15 * time.Second
)

// member is one process of the local cluster.
type member struct {
	site
	log     string
	command *exec.Cmd
	process *procs.Process
	// vipFault is why the node cannot have its usual VIP port. It starts all the same.
	vipFault error
	// grpcFault is the same for its gRPC port.
	grpcFault error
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
			welcome, err := welcomeTo(members)
			if err != nil {
				return err
			}
			err = runCluster(ctx, c.App.Writer, members, welcome)
			return errors.Join(err, stopCluster(members))
		},
	}
}

func planCluster(dir string, portOffset int, extra []string) ([]*member, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var members []*member
	var peers []string
	for i := range clusterSize {
		m := &member{site: siteOf(fmt.Sprint("n", i), "127.0.0.1", i, portOffset)}
		members, peers = append(members, m), append(peers, m.name+"="+m.peer)
		// Another cluster on these ports would otherwise answer for this one.
		for _, addr := range []string{m.namesrv, m.broker, m.peer, m.http} {
			if err := checkFree(addr); err != nil {
				return nil, err
			}
		}
		m.vipFault, m.grpcFault = checkFree(m.vip), checkFree(m.grpc)
		if m.grpcFault != nil {
			m.grpc = node.GRPCOff
		}
	}
	for _, m := range members {
		m.log = filepath.Join(dir, m.name+".log")
		m.command = exec.Command(self, append([]string{
			"serve", "--id", m.name, "--data", filepath.Join(dir, m.name), "--peers", strings.Join(peers, ","),
			"--namesrv-addr", m.namesrv, "--broker-addr", m.broker, "--grpc-addr", m.grpc, "--http-addr", m.http,
		}, extra...)...)
	}
	return members, os.MkdirAll(dir, 0o700)
}

func checkFree(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("%w: stop what is using it, or pass --port-offset", err)
	}
	return listener.Close()
}

func runCluster(ctx context.Context, out io.Writer, members []*member, welcome string) (err error) {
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
	fmt.Fprintln(out, "The cluster is ready.\n\n  NODE  PID      NAME SERVER      BROKER           GRPC             LOG")
	for _, m := range members {
		fmt.Fprintf(out, "  %-5s %-8d %-16s %-16s %-16s %s\n", m.name, m.process.Pid(), m.namesrv, m.broker, m.grpc, m.log)
	}
	for _, m := range members {
		if m.vipFault != nil {
			fmt.Fprintf(out, "\n%s has no VIP channel, which some Java clients need: %v\n", m.name, m.vipFault)
		}
		if m.grpcFault != nil {
			fmt.Fprintf(out, "\n%s has no gRPC port, which RocketMQ 5 clients need: %v\n", m.name, m.grpcFault)
		}
	}
	fmt.Fprint(out, welcome)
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

// welcomeTo checks the nodes' settings, wherever they come from, and says how to use a cluster that has them.
func welcomeTo(members []*member) (string, error) {
	var o node.Options
	var secretPath string
	check := WithEnv(Command(func(final *node.Options) { o = *final }))
	check.After = func(c *cli.Context) (err error) {
		secretPath, err = filepath.Abs(c.String("admin-secret-file"))
		return err
	}
	app := &cli.App{Commands: []*cli.Command{check}, Writer: io.Discard, DisableSliceFlagSeparator: true}
	if err := app.Run(append(slices.Clone(members[0].command.Args), "--check")); err != nil {
		return "", err
	}
	if o.TLSCAFile != "" {
		o.TLSCAFile, _ = filepath.Abs(o.TLSCAFile) // it has just worked for the secret's
	}
	var names []string
	for _, m := range members {
		names = append(names, m.namesrv)
	}
	needs := "only that name server address"
	if o.Admin.IsSet() && !o.AllowAnonymous {
		needs = "that name server address and an account"
	}
	if o.Mode() == secure.Enforcing {
		needs += ", with TLS on"
	}
	return fmt.Sprintf(`
In another terminal:

  %[2]s
  %[1]s status
  %[1]s send orders hello
  %[1]s consume orders
  %[1]s bench send

The console is at %[3]s.
RocketMQ clients need %[4]s. Ctrl-C stops the cluster.
`, os.Args[0], strings.Join(clientExports(names, &o, secretPath), "\n  "), consoleURL(members[0].site, o.Mode()), needs), nil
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
