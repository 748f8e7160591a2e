package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/test/rocketmq"
)

const rocketMQSetup = "A send thread for each core, no shedding of queued sends, and the G1 options of `runbroker.sh`, " +
	"but with 2 GiB heaps that are not touched in advance, where that script touches 8 GiB. One name server. The SDK is keelmq's."

// rocketMQKinds has no large reads, as a broker gives 32 messages at most.
var rocketMQKinds = []kind{single, oneByOne, batch, ownBatches, paced, smallReads, javaPair}

func dledgerSystem(name string, release rocketmq.Release, note string) system {
	return system{
		name: name, title: "DLedger " + release.Server, kinds: rocketMQKinds, jvm: true,
		durability: "page cache of a majority; `SYNC_FLUSH` has no effect in this mode",
		setup:      "RocketMQ with `enableBatchPush=true`. " + rocketMQSetup + note,
		fetch:      fetchWithJavaClient(release.ServerClassPath),
		start: func(_ context.Context, c *cluster) (driver, error) {
			ports, err := c.reserve(replicas)
			if err != nil {
				return nil, err
			}
			return startRocketMQ(c, release, []string{ports.Addr(0), ports.Addr(1), ports.Addr(2)}, nil, func(i int) []string {
				return []string{"enableDLegerCommitLog=true", "enableBatchPush=true", "dLegerGroup=bench",
					"dLegerPeers=" + dledgerPeers(ports, replicas), fmt.Sprint("dLegerSelfId=n", i)}
			})
		},
	}
}

var controllerSystem = system{
	name: "controller", title: "RocketMQ " + rocketmq.V5.Server + " controller", kinds: rocketMQKinds, jvm: true,
	durability: "page cache of two replicas (`inSyncReplicas=2`, `ASYNC_FLUSH`)",
	setup:      "One controller, inside the name server. " + rocketMQSetup,
	fetch:      fetchWithJavaClient(rocketmq.V5.ServerClassPath),
	start: func(_ context.Context, c *cluster) (driver, error) {
		ports, err := c.reserve(1)
		if err != nil {
			return nil, err
		}
		controller := []string{"enableControllerInNamesrv=true", "controllerDLegerGroup=controller", "controllerDLegerSelfId=n0",
			"controllerDLegerPeers=" + dledgerPeers(ports, 1), "controllerStorePath=" + c.path("controller")}
		return startRocketMQ(c, rocketmq.V5, nil, controller, func(int) []string {
			return []string{"enableControllerMode=true", "controllerAddr=" + ports.Addr(0), "brokerId=-1", "brokerRole=SLAVE",
				"totalReplicas=3", "inSyncReplicas=2", "minInSyncReplicas=2"}
		})
	},
}

func dledgerPeers(ports *procs.Ports, n int) string {
	peers := make([]string, n)
	for i := range peers {
		peers[i] = fmt.Sprintf("n%d-%s", i, ports.Addr(i))
	}
	return strings.Join(peers, ";")
}

var proxySystem = system{
	name: "proxy", title: "RocketMQ " + rocketmq.V55.Server + " proxy", kinds: grpcKinds, grpc: true, jvm: true, alone: true,
	durability: "page cache of its one replica (`ASYNC_FLUSH`)",
	setup: "Local mode, so the broker is in the proxy's JVM. Plain text. A send thread for each core, no shedding of queued sends, " +
		"and the G1 options and 4 GiB heap of `runserver.sh`. One name server.",
	fetch: errorOf(rocketmq.V55.ServerClassPath),
	start: func(_ context.Context, c *cluster) (driver, error) {
		nameServer, err := startNameServer(c, rocketmq.V55, nil)
		if err != nil {
			return nil, err
		}
		settings, _, err := brokerSettings(c, "proxy")
		if err != nil {
			return nil, err
		}
		ports, err := c.reserve(2)
		if err != nil {
			return nil, err
		}
		proxy, err := rocketmq.ProxyProgram([]string{nameServer}, ports.Port(0), ports.Port(1), settings...)
		if err != nil {
			return nil, err
		}
		d := &grpcDriver{newRemotingDriver(c, nameServer), func(context.Context) (string, error) { return ports.Addr(0), nil }}
		return d, serveRocketMQ(c, rocketmq.V55, "proxy", "4g", proxy)
	},
}

// startRocketMQ starts a name server and three brokers. They replicate on their HA ports, and on peers.
func startRocketMQ(c *cluster, release rocketmq.Release, peers, nameServerSettings []string, settingsOf func(i int) []string) (driver, error) {
	var brokers [replicas][]string
	for i := range brokers {
		settings, ha, err := brokerSettings(c, fmt.Sprint("n", i))
		if err != nil {
			return nil, err
		}
		brokers[i], peers = append(settingsOf(i), settings...), append(peers, ha)
	}
	if err := c.replicateOn(peers...); err != nil {
		return nil, err
	}
	nameServer, err := startNameServer(c, release, nameServerSettings)
	if err != nil {
		return nil, err
	}
	for i, settings := range brokers {
		broker, err := rocketmq.BrokerProgram([]string{nameServer}, settings...)
		if err != nil {
			return nil, err
		}
		if err := serveRocketMQ(c, release, fmt.Sprint("n", i), "2g", broker); err != nil {
			return nil, err
		}
	}
	return newRemotingDriver(c, nameServer), nil
}

func startNameServer(c *cluster, release rocketmq.Release, settings []string) (addr string, err error) {
	ports, err := c.reserve(1)
	if err != nil {
		return "", err
	}
	return ports.Addr(0), serveRocketMQ(c, release, "namesrv", "512m", rocketmq.NameServerProgram(append(settings, fmt.Sprint("listenPort=", ports.Port(0)))...))
}

// brokerSettings reserves a broker's ports, and returns what every broker is given, and the address of its HA port.
func brokerSettings(c *cluster, name string) (settings []string, ha string, err error) {
	// A broker also listens two below its port.
	ports, err := c.reserve(4)
	if err != nil {
		return nil, "", err
	}
	store := filepath.Join(c.path(name), "store")
	return []string{
		"brokerName=bench",
		fmt.Sprint("listenPort=", ports.Port(2)),
		fmt.Sprint("haListenPort=", ports.Port(3)),
		"storePathRootDir=" + store,
		"storePathCommitLog=" + filepath.Join(store, "commitlog"),
		fmt.Sprint("sendMessageThreadPoolNums=", runtime.NumCPU()),
		"brokerFastFailureEnable=false",
	}, ports.Addr(3), nil
}

func serveRocketMQ(c *cluster, release rocketmq.Release, name, heap string, program rocketmq.Program) error {
	options, err := c.javaOptions(heap, "-XX:G1HeapRegionSize=16m", "-XX:G1ReservePercent=25",
		"-XX:InitiatingHeapOccupancyPercent=30", "-XX:SoftRefLRUPolicyMSPerMB=0", "-XX:MaxDirectMemorySize=15g")
	if err != nil {
		return err
	}
	cmd, err := release.Command(program, c.path(name), options...)
	if err != nil {
		return err
	}
	return c.serve(name, cmd)
}
