package rocketmq

import (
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
}

// NameServerProgram is a name server. settings are lines for its configuration file.
func NameServerProgram(settings ...string) Program {
	// Unless told not to scan, 5.x would dial itself at the machine's own IP.
	return Program{"namesrv", "org.apache.rocketmq.namesrv.NamesrvStartup", append(settings, "scanAvailableNameSrv=false")}
}

// BrokerProgram is a broker that registers with nameServers. settings are lines for its configuration file.
func BrokerProgram(nameServers []string, settings ...string) (Program, error) {
	if len(nameServers) == 0 {
		return Program{}, errors.New("without name servers, a broker may look for them on the internet")
	}
	return Program{"broker", "org.apache.rocketmq.broker.BrokerStartup", slices.Concat(settings,
		[]string{"namesrvAddr=" + strings.Join(nameServers, ";"), "brokerIP1=127.0.0.1", "brokerIP2=127.0.0.1"})}, nil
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
	return JVM(home, classPath, slices.Concat(options, []string{p.mainClass, "-c", configPath})...), nil
}
