package serve

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v2"

	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/node"
)

// keelmq runs init, or serve with --check, which opens no port.
func keelmq(args ...string) (opts node.Options, output string, err error) {
	var out strings.Builder
	if args[0] == "serve" {
		args = append(args, "--check")
	}
	app := &cli.App{Writer: &out, Commands: []*cli.Command{Init(), Command(func(o *node.Options) { opts = *o })}}
	err = app.Run(append([]string{"keelmq"}, args...))
	return opts, out.String(), err
}

func initialize(t *testing.T, args ...string) (dir, output string) {
	dir = filepath.Join(t.TempDir(), "it's here")
	_, output, err := keelmq(append([]string{"init", "--out", dir}, args...)...)
	require.NoError(t, err)
	return dir, output
}

func TestOffLoopbackNeedsCredentials(t *testing.T) {
	dir, _ := initialize(t, "n0=192.0.2.1")
	admin := []string{"--admin-key", "admin", "--admin-secret-file", filepath.Join(dir, secretFile)}
	serve := func(flags []string, more ...string) error {
		_, _, err := keelmq(append(append([]string{"serve", "--advertise", "127.0.0.1:1"}, flags...), more...)...)
		return err
	}
	for _, addr := range []string{"192.0.2.1:1", "0.0.0.0:1", ":1", "[::]:1", "mq.example:1"} {
		for _, flag := range []string{"--broker-addr", "--namesrv-addr", "--http-addr"} {
			assert.Regexp(t, flag+`.*not on loopback.*"keelmq init"`, serve(nil, flag, addr))
			assert.NoError(t, serve(admin, flag, addr))
			assert.NoError(t, serve(nil, flag, addr, "--allow-anonymous"))
		}
	}
	for _, peers := range []string{"n0=0.0.0.0:1", "n0=mq.example:1", "n0=127.0.0.1:1,n1=192.0.2.1:1"} {
		assert.Regexp(t, `no cluster key.*"keelmq init"`, serve(admin, "--peers", peers, "--allow-anonymous"))
		assert.NoError(t, serve(nil, "--peers", peers, "--cluster-key-file", filepath.Join(dir, clusterKeyFile)))
	}
	assert.NoError(t, serve(nil, "--peers", "n0=localhost:1,n1=[::1]:2"))
}

func TestBadTransportFlags(t *testing.T) {
	dir, _ := initialize(t, "n0=192.0.2.1")
	cert, otherKey := filepath.Join(dir, "n0", certFile), filepath.Join(dir, authorityKey)
	for want, flags := range map[string][]string{
		"is not disabled, permissive or enforcing": {"--tls-mode", "on"},
		"TLS needs both":            {"--tls-mode", "permissive"},
		`"keelmq init" makes them`:  {"--tls-key-file", otherKey},
		"does not match":            {"--tls-cert-file", cert, "--tls-key-file", otherKey},
		"holds no certificate":      {"--tls-ca-file", otherKey},
		"line 1: it is not a key":   {"--cluster-key-file", cert},
		"no such file or directory": {"--cluster-key-file", cert + "x"},
	} {
		_, _, err := keelmq(append([]string{"serve"}, flags...)...)
		assert.ErrorContains(t, err, want)
	}
}

func TestInit(t *testing.T) {
	dir, output := initialize(t, "--advertise", "mq.example:10911", "a=192.0.2.1", "b=mq-b.example", "c=2001:db8::1")
	_, added, err := keelmq("init", "--out", dir, "--add", "d=192.0.2.1")
	require.NoError(t, err)
	assert.Contains(t, added, "keelmq member add d=192.0.2.1:10922")
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		return err
	}))

	moved := filepath.Join(t.TempDir(), "etc")
	require.NoError(t, os.Rename(filepath.Join(dir, "d"), moved))
	o, settings, err := keelmq("serve", "-c", filepath.Join(moved, configFile))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "192.0.2.1:10912", "b": "mq-b.example:10912", "c": "[2001:db8::1]:10912", "d": "192.0.2.1:10922"}, o.Peers)
	assert.Equal(t, []string{"d", filepath.Join(moved, "data"), "192.0.2.1:10921", "mq.example:10911"}, []string{o.ID, o.DataDir, o.BrokerAddr, o.Advertise})
	assert.Equal(t, secure.Enforcing, o.Mode())
	assert.NotContains(t, output+added+settings, string(o.Admin.SecretKey))
	assert.NotContains(t, settings, "Note:")
	first, _, err := keelmq("serve", "-c", filepath.Join(dir, "a", configFile))
	require.NoError(t, err)
	assert.Equal(t, first.Admin, o.Admin)
	assert.Equal(t, o.Peers, first.Peers, "with an empty folder, it would found a group without the new node")

	for want, args := range map[string][]string{
		"is not empty":     {"e=192.0.2.5"},
		`"a" is taken`:     {"--add", "a=192.0.2.5"},
		"is not NAME=HOST": {"192.0.2.5"},
		"without a port":   {"e=192.0.2.5:10912"},
		"clients can":      {"e=0.0.0.0"},
		"1 to 64 letters":  {"../e=192.0.2.5"},
		`".." is taken`:    {"..=192.0.2.5"},
		"--port-offset":    {"--port-offset", "60000", "e=192.0.2.5"},
	} {
		_, _, err := keelmq(append([]string{"init", "--out", dir}, args...)...)
		assert.ErrorContains(t, err, want)
	}
	assert.NoDirExists(t, filepath.Join(dir, "e"))
}

func TestBrokerConfWithACLNeverRunsOpen(t *testing.T) {
	dir, _ := initialize(t, "n0=192.0.2.1")
	own, theirs := filepath.Join(dir, "n0", configFile), filepath.Join(dir, "broker.conf")
	require.NoError(t, os.WriteFile(theirs, []byte("brokerName=b\nlistenPort=30911\nACLenable = TRUE\n"), 0o600))
	_, _, err := keelmq("serve", "-c", theirs)
	assert.Regexp(t, `line 3: aclEnable asks for access control.*"keelmq init"`, err)
	_, _, err = keelmq("serve", "-c", own, "-c", theirs, "--allow-anonymous")
	assert.ErrorContains(t, err, "would undo")
	o, _, err := keelmq("serve", "-c", own, "-c", theirs)
	require.NoError(t, err)
	assert.True(t, o.Admin.IsSet())
	assert.Equal(t, "127.0.0.1:30911", o.BrokerAddr, "the later file counts")
}
