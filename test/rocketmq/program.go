package rocketmq

import (
	"encoding/json/v2"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Program is a stock server's settings.
type Program struct {
	name, mainClass string
	settings        []string
	// proxy, unless nil, is the proxy's own configuration. settings are then those of the broker inside it.
	proxy map[string]any
}

// NameServerProgram is a name server. settings are lines for its configuration file.
func NameServerProgram(settings ...string) Program {
	// Unless told not to scan, 5.x would dial itself at the machine's own IP.
	return Program{"namesrv", "org.apache.rocketmq.namesrv.NamesrvStartup", append(settings, "scanAvailableNameSrv=false"), nil}
}

// BrokerProgram is a broker that registers with nameServers. settings are lines for its configuration file.
func BrokerProgram(nameServers []string, settings ...string) (Program, error) {
	if len(nameServers) == 0 {
		return Program{}, errors.New("without name servers, a broker may look for them on the internet")
	}
	return Program{"broker", "org.apache.rocketmq.broker.BrokerStartup", slices.Concat(settings,
		[]string{"namesrvAddr=" + strings.Join(nameServers, ";"), "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1"}), nil}, nil
}

// ProxyProgram is a proxy of V55 in local mode, so with a broker inside. settings are lines for that broker's
// configuration file. The proxy's two ports listen on every interface, as it has no setting for the address.
func ProxyProgram(nameServers []string, grpcPort, remotingPort int, settings ...string) (Program, error) {
	p, err := BrokerProgram(nameServers, settings...)
	p.name, p.mainClass = "proxy", "org.apache.rocketmq.proxy.ProxyStartup"
	p.proxy = map[string]any{
		"proxyMode": "local", "namesrvAddr": strings.Join(nameServers, ";"),
		"localServeAddr": "127.0.0.1", "remotingAccessAddr": "127.0.0.1",
		"grpcServerPort": grpcPort, "remotingListenPort": remotingPort,
	}
	return p, err
}

// Command writes the program's configuration under home, and returns a command that runs it in a JVM with the given options.
func (r Release) Command(p Program, home string, options ...string) (*exec.Cmd, error) {
	classPath, err := r.ServerClassPath()
	if err != nil {
		return nil, err
	}
	if err := makeHome(home, p.name); err != nil {
		return nil, err
	}
	configPath := filepath.Join(home, p.name+".properties")
	config := "bindAddress=127.0.0.1\n" + strings.Join(p.settings, "\n")
	if err := os.WriteFile(configPath, []byte(config), 0o644); err != nil {
		return nil, err
	}
	if p.proxy == nil {
		return JVM(home, classPath, slices.Concat(options, []string{p.mainClass, "-c", configPath})...), nil
	}
	proxyConfig, err := json.Marshal(p.proxy)
	if err != nil {
		return nil, err
	}
	proxyPath := filepath.Join(home, "proxy.json")
	if err := os.WriteFile(proxyPath, proxyConfig, 0o644); err != nil {
		return nil, err
	}
	return JVM(home, classPath, slices.Concat(options, []string{p.mainClass, "-bc", configPath, "-pc", proxyPath})...), nil
}

// started is what the program prints once it listens.
func (p Program) started() string {
	if p.proxy != nil {
		return "rocketmq-proxy startup successfully"
	}
	return "boot success"
}
