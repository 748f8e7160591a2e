package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/test/rocketmq"
)

const rocketMQSetup = "A send thread for each core, no shedding of queued sends, and the G1 options of `runbroker.sh`, " +
	"but with 2 GiB heaps that are not touched in advance, where that script touches 8 GiB. One name server. The SDK is keelmq's."

func dledgerSystem(name string, release rocketmq.Release, note string) system {
	return system{
		name: name, title: "DLedger " + release.Server, kinds: everyKind, jvm: true, restarts: true,
		durability: "page cache of a majority; `SYNC_FLUSH` has no effect in this mode",
		setup:      "RocketMQ with `enableBatchPush=true`. " + rocketMQSetup + note,
		fetch:      fetchWithJavaClient(release.ServerClassPath),
		start: func(_ context.Context, c *cluster) (driver, error) {
			ports, err := c.reserve(replicas)
			if err != nil {
				return nil, err
			}
			return startRocketMQ(c, release, nil, func(i int) []string {
				return []string{"enableDLegerCommitLog=true", "enableBatchPush=true", "dLegerGroup=bench",
					"dLegerPeers=" + dledgerPeers(ports, replicas), fmt.Sprint("dLegerSelfId=n", i)}
			})
		},
	}
}

var controllerSystem = system{
	name: "controller", title: "RocketMQ " + rocketmq.V5.Server + " controller", kinds: everyKind, jvm: true,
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
		return startRocketMQ(c, rocketmq.V5, controller, func(int) []string {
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

func startRocketMQ(c *cluster, release rocketmq.Release, nameServerSettings []string, brokerSettings func(i int) []string) (driver, error) {
	serve := func(name, heap string, program rocketmq.Program) error {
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
	// A broker also listens two below its port, and replicates on the one above.
	const perBroker = 4
	ports, err := c.reserve(replicas*perBroker + 1)
	if err != nil {
		return nil, err
	}
	const nameServer = replicas * perBroker
	if err := serve("namesrv", "512m", rocketmq.NameServerProgram(append(nameServerSettings, fmt.Sprint("listenPort=", ports.Port(nameServer)))...)); err != nil {
		return nil, err
	}
	for i := range replicas {
		name := fmt.Sprint("n", i)
		store := filepath.Join(c.path(name), "store")
		broker, err := rocketmq.BrokerProgram([]string{ports.Addr(nameServer)}, slices.Concat(brokerSettings(i), []string{
			"brokerName=bench",
			fmt.Sprint("listenPort=", ports.Port(i*perBroker+2)),
			fmt.Sprint("haListenPort=", ports.Port(i*perBroker+3)),
			"storePathRootDir=" + store,
			"storePathCommitLog=" + filepath.Join(store, "commitlog"),
			fmt.Sprint("sendMessageThreadPoolNums=", runtime.NumCPU()),
			"brokerFastFailureEnable=false",
		})...)
		if err != nil {
			return nil, err
		}
		if err := serve(name, "2g", broker); err != nil {
			return nil, err
		}
	}
	return newRemotingDriver(c, ports.Addr(nameServer)), nil
}
