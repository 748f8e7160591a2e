package peer

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/internal/secure/securetest"
)

type testPort struct {
	*Port
	addr, logPath string
}

type namedWelcome struct {
	Welcome
	Name string `json:"name"`
}

func openPort(t *testing.T, key *secure.ClusterKey) testPort {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	p := NewPort(Options{Listener: listener, Key: key, Logger: hclog.New(&hclog.LoggerOptions{Output: log})})
	t.Cleanup(func() {
		p.Close()
		log.Close()
	})
	return testPort{p, listener.Addr().String(), log.Name()}
}

func (p testPort) logs() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// echo gives a label the channel "echo", whose welcome names that label.
func (p testPort) echo(ctx context.Context, label string) *Endpoint {
	e := p.Endpoint(ctx, label)
	Handle(e, "echo", func(*Hello) (Answer, func(*Conn)) {
		return &namedWelcome{Name: label}, func(c *Conn) { _, _ = io.Copy(c, c) }
	})
	e.Listen()
	return e
}

func TestGroupsShareAPortAndStopApart(t *testing.T) {
	key := securetest.Key(t, secure.NewClusterKey())
	caller, callee := openPort(t, key), openPort(t, key)
	first, stop := context.WithCancel(t.Context())
	defer stop()
	callee.echo(first, "a")
	callee.echo(t.Context(), "b")
	conns := map[string]*Conn{}
	for _, label := range []string{"a", "b"} {
		var w namedWelcome
		c, err := caller.Endpoint(t.Context(), label).Dial(t.Context(), callee.addr, &Hello{Channel: "echo"}, &w)
		require.NoError(t, err)
		require.Equal(t, label, w.Name)
		conns[label] = c
	}
	_, err := caller.Endpoint(t.Context(), "c").Dial(t.Context(), callee.addr, &Hello{Channel: "echo"}, &Welcome{})
	require.ErrorContains(t, err, "it serves a and b, not c")
	_, err = caller.Endpoint(t.Context(), "b").Dial(t.Context(), callee.addr, &Hello{Channel: "other"}, &Welcome{})
	require.ErrorContains(t, err, "no channel")

	stop()
	_, _, err = conns["a"].Receive(10)
	require.Error(t, err)
	answer, err := conns["b"].Exchange(FirstKind, 10, []byte("still"))
	require.NoError(t, err)
	require.Equal(t, "still", string(answer))
}

func TestHandshakeWithOtherReleases(t *testing.T) {
	callee := openPort(t, nil)
	callee.echo(t.Context(), "a")
	for versions, accepted := range map[string]bool{
		`"protocol":1`:                               false,
		`"protocol":2,"oldestProtocol":2`:            true,
		`"protocol":7,"oldestProtocol":2,"news":[1]`: true,
		`"protocol":7,"oldestProtocol":3`:            false,
	} {
		socket, err := net.Dial("tcp", callee.addr)
		require.NoError(t, err)
		payload, err := newConn(t.Context(), socket).Exchange(kindHello, MaxHelloSize, []byte(`{"label":"a","channel":"echo",`+versions+`}`))
		require.NoError(t, err)
		var w Welcome
		require.NoError(t, json.Unmarshal(payload, &w))
		require.Equal(t, protocol, w.Protocol)
		if accepted {
			require.Empty(t, w.Refusal, versions)
		} else {
			require.Contains(t, w.Refusal, "stop all members", versions)
		}
	}
}

func TestPeerWithoutTheKeyIsRefused(t *testing.T) {
	ours, theirs := secure.NewClusterKey(), secure.NewClusterKey()
	for name, test := range map[string]struct {
		caller, callee         *secure.ClusterKey
		callerSays, calleeSays error
	}{
		"another key":           {securetest.Key(t, ours), securetest.Key(t, theirs), secure.ErrOtherKey, secure.ErrOtherKey},
		"only the caller knows": {securetest.Key(t, ours, theirs), securetest.Key(t, theirs), secure.ErrOtherKey, secure.ErrOtherKey},
		"caller has none":       {nil, securetest.Key(t, ours), errOwnKey, errNoKey},
		"callee has none":       {securetest.Key(t, ours), nil, errNoKey, errOwnKey},
	} {
		t.Run(name, func(t *testing.T) {
			caller, callee := openPort(t, test.caller), openPort(t, test.callee)
			callee.echo(t.Context(), "a")
			for range 5 {
				var w namedWelcome
				_, err := caller.Endpoint(t.Context(), "a").Dial(t.Context(), callee.addr, &Hello{Channel: "echo"}, &w)
				require.ErrorIs(t, err, test.callerSays)
				require.Empty(t, w.Name, "a stranger learns nothing")
			}
			require.Eventually(t, func() bool { return strings.Contains(callee.logs(), test.calleeSays.Error()) }, time.Minute, time.Millisecond)
			require.Contains(t, caller.logs(), test.callerSays.Error())
			require.Less(t, strings.Count(caller.logs(), "cannot talk to a peer"), 5)
			require.Less(t, strings.Count(callee.logs(), "refused a peer"), 5)
		})
	}
}
