package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/cmd/keelmq/bench"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) { procstest.Main(m) }

func TestScripts(t *testing.T) {
	bin := t.TempDir()
	require.NoError(t, os.Symlink(procstest.Binary(t), filepath.Join(bin, "keelmq")))
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			// Until a script starts a cluster, commands go to a port of our own that is closed.
			ports, err := procs.Reserve(1)
			if err != nil {
				return err
			}
			env.Defer(ports.Release)
			env.Setenv("DEAD", ports.Addr(0))
			env.Setenv("NAMESRV_ADDR", ports.Addr(0))
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Values[clusterKey{}] = &cluster{binary: filepath.Join(bin, "keelmq")}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"cluster": startCluster, "crash": crash, "exits": exits, "until": until, "write": write, "reject": reject, "prepare": prepare,
			"measures": measures, "settles": settles,
		},
	})
}

type clusterKey struct{}

type cluster struct {
	binary string
	*procs.Group
}

// cluster N starts N nodes and points NAMESRV_ADDR at them.
func startCluster(ts *testscript.TestScript, _ bool, args []string) {
	c := ts.Value(clusterKey{}).(*cluster)
	size, err := strconv.Atoi(args[0])
	ts.Check(err)
	c.Group, err = procs.New(procs.Options{
		Size: size, Dir: ts.Getenv("WORK"), Binary: c.binary,
		Flags: []string{"--leader-idle=3s"}, // a busy machine must not cause an election
	})
	ts.Check(err)
	ts.Defer(c.Close)
	ts.Check(c.Start())
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ts.Check(c.WaitReady(ctx))
	ts.Setenv("NAMESRV_ADDR", strings.Join(c.NameServers(), ";"))
}

// crash NAME kills a node.
func crash(ts *testscript.TestScript, _ bool, args []string) {
	ts.Value(clusterKey{}).(*cluster).Node(args[0]).Kill()
}

// reject GROUP TOPIC makes a dead letter of each message that the topic has for the group.
func reject(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	mq, err := client.Connect(ctx, ts.Getenv("NAMESRV_ADDR"))
	ts.Check(err)
	consumer, err := mq.NewConsumer(ctx, args[0], args[1], client.WithStart(client.Earliest()), client.WithStopAtEnd())
	ts.Check(err)
	for d, err := range consumer.Messages(ctx) {
		ts.Check(err)
		d.Reject()
	}
	ts.Check(mq.Close())
}

// prepare GROUP TOPIC KEY... leaves a transaction undecided for each key, which is also its body.
func prepare(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	mq, err := client.Connect(ctx, ts.Getenv("NAMESRV_ADDR"))
	ts.Check(err)
	producer, err := mq.NewProducer(ctx, client.WithTransactions(args[0], func(context.Context, *client.Delivery) client.Decision { return client.Undecided }))
	ts.Check(err)
	for _, key := range args[2:] {
		m := client.Message{Topic: args[1], Keys: []string{key}, Body: []byte(key)}
		half, err := producer.Transact(ctx, m, func(context.Context, client.Receipt) error { return client.ErrOutcomeUnknown })
		if half.OffsetID == "" {
			ts.Check(err)
		}
	}
	ts.Check(mq.Close())
}

// exits STATUS COMMAND... runs a command and checks its exit status.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if !endedWith(args[0], err) {
		ts.Fatalf("want exit status %s, got %v", args[0], err)
	}
}

func endedWith(status string, err error) bool {
	if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Exec does not wrap it
		return strconv.Itoa(exit.ExitCode()) == status
	}
	return err == nil && status == "0"
}

// measures STATUS COMMAND... is exits for a benchmark, and chooses its --duration.
// A stall of the machine can fill a short run, so one that saw no reply is given longer.
func measures(ts *testscript.TestScript, _ bool, args []string) {
	for d := 500 * time.Millisecond; ; d *= 2 {
		err := ts.Exec(args[1], slices.Concat(args[2:], []string{"--duration", d.String()})...)
		if d < patience && strings.Contains(ts.ReadFile("stderr"), bench.ErrNoMessages.Error()) {
			continue
		}
		if !endedWith(args[0], err) {
			ts.Fatalf("want exit status %s, got %v", args[0], err)
		}
		return
	}
}

// settles STATUS PATTERN COMMAND... repeats a command until one run has both the exit status
// and output that matches. The lines that follow check that same run.
func settles(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[1])
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := ts.Exec(args[2], args[3:]...)
		if endedWith(args[0], err) && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("never saw %q with exit status %s; the last run gave %v", args[1], args[0], err)
		}
	}
}

// until TEXT COMMAND... repeats a command until its output has the text.
func until(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := ts.Exec(args[1], args[2:]...)
		if strings.Contains(ts.ReadFile("stdout"), args[0]) {
			return
		}
		if time.Now().After(deadline) {
			ts.Fatalf("never saw %q; the last run gave %v", args[0], err)
		}
	}
}

// write FILE PART... joins parts with Go's escapes. A number repeats the next part.
func write(ts *testscript.TestScript, _ bool, args []string) {
	var content strings.Builder
	times := 1
	for _, part := range args[1:] {
		if n, err := strconv.Atoi(part); err == nil {
			times = n
			continue
		}
		text, err := strconv.Unquote(fmt.Sprintf(`"%s"`, part))
		ts.Check(err)
		content.WriteString(strings.Repeat(text, times))
		times = 1
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(content.String()), 0o644))
}
