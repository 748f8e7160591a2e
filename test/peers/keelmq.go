package main

import (
	"context"
	"path/filepath"
	"time"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/test/maven"
)

var keelmqSystem = system{
	name: subject, title: "keelmq", kinds: everyKind, restarts: true,
	durability: "fsync on a majority",
	setup:      "Default settings.",
	fetch:      fetchWithJavaClient(keelmqProgram),
	start: func(_ context.Context, c *cluster) (driver, error) {
		_, d, err := startKeelmq(c)
		return d, err
	},
}

func keelmqProgram() (string, error) {
	module, err := maven.ModuleDir()
	if err != nil {
		return "", err
	}
	return procs.Build(filepath.Join(module, ".cache", "bin"), "cmd/keelmq")
}

func startKeelmq(c *cluster, flags ...string) (*procs.Group, *remotingDriver, error) {
	program, err := keelmqProgram()
	if err != nil {
		return nil, nil, err
	}
	group, err := procs.New(procs.Options{Size: replicas, Dir: c.dir, Binary: program, Flags: flags})
	if err != nil {
		return nil, nil, err
	}
	c.onClose(group.Close)
	c.launched = time.Now()
	if err := group.Start(); err != nil {
		return nil, nil, err
	}
	for _, n := range group.Nodes {
		c.servers = append(c.servers, server{n.Process(), n.LogPath})
	}
	return group, newRemotingDriver(c, group.NameServers()...), nil
}
