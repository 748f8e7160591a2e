package main

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/test/maven"
	"github.com/keelmq/keelmq/test/released"
)

const majorityFsync = "fsync on a majority"

var (
	keelmqProgram = sync.OnceValues(func() (string, error) {
		module, err := maven.ModuleDir()
		if err != nil {
			return "", err
		}
		return procs.Build(filepath.Join(module, ".cache", "bin"), "cmd/keelmq")
	})
	releasedProgram = sync.OnceValues(func() (string, error) { return released.Build(released.Format1) })
)

var (
	keelmqSystem   = defaultKeelmq(subject, "keelmq", "Default settings.", keelmqProgram)
	releasedSystem = defaultKeelmq("released", "keelmq "+released.Format1, "That release, on its default settings.", releasedProgram)
)

func defaultKeelmq(name, title, setup string, program func() (string, error)) system {
	return system{
		name: name, title: title, kinds: everyKind, durability: majorityFsync, setup: setup,
		fetch: fetchWithJavaClient(program),
		start: func(_ context.Context, c *cluster) (driver, error) {
			group, err := newGroup(c, program, procs.Options{})
			if err != nil {
				return nil, err
			}
			return startGroup(c, group)
		},
	}
}

var securedSystem = system{
	name: "keelmq-tls", title: "keelmq with TLS and signatures", kinds: []kind{single, smallReads, largeReads}, durability: majorityFsync,
	setup: "TLS between members and for clients, who sign each request.",
	fetch: errorOf(keelmqProgram),
	start: func(_ context.Context, c *cluster) (driver, error) {
		program, err := keelmqProgram()
		if err != nil {
			return nil, err
		}
		keys, err := procs.NewKeys(program, c.path("keys"))
		if err != nil {
			return nil, err
		}
		admin := acl.Credentials{AccessKey: "keelmq-admin", SecretKey: acl.NewSecret()}
		group, err := newGroup(c, keelmqProgram, procs.Options{Flags: slices.Concat(keys.PeerFlags, keys.ClientFlags), Admin: admin})
		if err != nil {
			return nil, err
		}
		d, err := startGroup(c, group)
		if err != nil {
			return nil, err
		}
		d.account = admin
		d.tls, err = secure.Trusting(keys.CAFile)
		return d, err
	},
}

var keelmqGRPCSystem = system{
	name: "keelmq-grpc", title: "keelmq over gRPC", kinds: grpcKinds, grpc: true, durability: majorityFsync,
	setup: "Three replicas on default settings. The load goes to the leader, in plain text.",
	fetch: errorOf(keelmqProgram),
	start: func(_ context.Context, c *cluster) (driver, error) {
		group, err := newGroup(c, keelmqProgram, procs.Options{})
		if err != nil {
			return nil, err
		}
		ports, err := c.reserve(replicas)
		if err != nil {
			return nil, err
		}
		for i, n := range group.Nodes {
			n.Flags = []string{"--grpc-addr", ports.Addr(i)}
		}
		admin, err := startGroup(c, group)
		return &grpcDriver{remotingDriver: admin, locate: func(ctx context.Context) (string, error) {
			leader, err := group.Leader(ctx)
			if err != nil {
				return "", err
			}
			return ports.Addr(slices.Index(group.Nodes, leader)), nil
		}}, err
	},
}

// testFlags are given to every node. Only tests set them.
var testFlags []string

// newGroup lays out three nodes in the cluster.
func newGroup(c *cluster, program func() (string, error), options procs.Options) (_ *procs.Group, err error) {
	options.Size, options.Dir, options.Flags = replicas, c.dir, slices.Concat(options.Flags, testFlags)
	if options.Binary, err = program(); err != nil {
		return nil, err
	}
	group, err := procs.New(options)
	if err != nil {
		return nil, err
	}
	c.onClose(group.Close)
	var peers []string
	for _, n := range group.Nodes {
		peers = append(peers, n.PeerAddr)
	}
	return group, c.replicateOn(peers...)
}

func startGroup(c *cluster, group *procs.Group) (*remotingDriver, error) {
	c.launched = time.Now()
	if err := group.Start(); err != nil {
		return nil, err
	}
	for _, n := range group.Nodes {
		c.servers = append(c.servers, server{n.Process(), n.LogPath})
	}
	return newRemotingDriver(c, group.NameServers()...), nil
}
