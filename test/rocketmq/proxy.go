package rocketmq

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy is a stock proxy of V55 with a broker inside, and its name server. It is killed when the test ends.
//
// It creates no topic or group on first use: make them through NameServers, with Shell for one.
type Proxy struct {
	// Server has the address of the broker inside, for remoting.
	*Server
	// GRPCAddr takes plain text, and TLS with a self-signed certificate.
	GRPCAddr    string
	NameServers []string
}

// StartProxy returns once the proxy listens. Its broker is broker-a of DefaultCluster, and can filter by
// SQL92 and recall messages. settings are further lines for the broker's configuration file.
func StartProxy(t testing.TB, settings ...string) *Proxy {
	t.Helper()
	home := t.TempDir()
	nameServer := V55.NewNameServer(t, home)
	nameServer.Start(t)
	broker := V55.newBroker(t, home, "proxy", "broker-a", append([]string{"enablePropertyFilter=true", "recallMessageEnable=true"}, settings...))
	ports := reserve(t, 2)
	p := &Proxy{Server: &broker.Server, GRPCAddr: ports.Addr(0), NameServers: []string{nameServer.Addr}}
	program, err := ProxyProgram(p.NameServers, ports.Port(0), ports.Port(1), broker.config...)
	require.NoError(t, err)
	p.start(t, program)
	return p
}
