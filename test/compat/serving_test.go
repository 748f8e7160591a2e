package compat

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// scenarios run side by side on one group of three, each with every flavor of client.
// Those that wait longest come first.
var scenarios = []struct {
	name string
	run  func(scene)
}{
	{"idle pull expires", idlePullExpires},
	{"push resumes", func(s scene) { consumerResumes(s, driver.Push) }},
	{"lite resumes", func(s scene) { consumerResumes(s, driver.Lite) }},
	{"push shares", func(s scene) { consumersShareAGroup(s, driver.Push) }},
	{"lite shares", func(s scene) { consumersShareAGroup(s, driver.Lite) }},
	{"send modes", sendModes},
	{"auto-creation", sendCreatesTheTopic},
	{"compressed", compressedBody},
	{"3 MiB", largeBody},
	{"pull", pullWalksTheQueue},
	{"long poll", longPollWakes},
	{"push tags", func(s scene) { consumerFiltersByTag(s, driver.Push) }},
	{"lite tags", func(s scene) { consumerFiltersByTag(s, driver.Lite) }},
	{"pull tags", pullFiltersByTag},
	{"commit", commitAndQueryOffset},
	{"search", searchByTime},
}

// This test goes first, so that most drivers are built before any scenario runs.
func TestFlavorsAreWhatTheySay(t *testing.T) {
	for f, want := range map[driver.Flavor]string{
		driver.Java4:       "V4_9_8 JSON",
		driver.Java4Binary: "V4_9_8 ROCKETMQ",
		driver.Java5:       "V5_3_3 JSON",
		driver.Java5Binary: "V5_3_3 ROCKETMQ",
		driver.Java44:      "V4_4_0 JSON",
		driver.Java55:      "V5_5_1 JSON",
		driver.Spring:      "V5_3_2 JSON",
		driver.Go212:       "v2.1.2",
		driver.Cpp:         "0.4.4",
	} {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			require.Equal(t, want, use(t, f).Library(t))
		})
	}
}

func TestServing(t *testing.T) {
	c := newCluster(t, "broker-a", 3)
	c.Start(t)
	for _, f := range driver.All {
		warmUp(t, f, c.NameServers())
	}

	// This one goes first and alone: it also gets each JVM through its slow first sends and pulls.
	t.Run("across clients", func(t *testing.T) { messagesCrossBetweenClients(newScene(t, c, driver.Go)) })
	// So do these, since in RocketMQ a change to one topic can undo a change to another.
	for _, f := range driver.All {
		t.Run("topic admin/"+f.Name, func(t *testing.T) { createAndDeleteTopic(newScene(t, c, f)) })
	}

	// They share one group and mostly wait, so more run at once than there are places for parallel tests.
	var running errgroup.Group
	running.SetLimit(20)
	run := func(name string, f driver.Flavor, scenario func(scene)) {
		running.Go(func() error {
			t.Run(name, func(t *testing.T) { scenario(newScene(t, c, f)) })
			return nil
		})
	}
	for _, scenario := range scenarios {
		for _, f := range driver.All {
			run(scenario.name+"/"+f.Name, f, scenario.run)
		}
	}
	run("bad requests/sends", driver.Go, refusedSendsStoreNothing)
	run("bad requests/frames", driver.Java5, badFramesHarmNobody)
	_ = running.Wait() // failures are the subtests'
}

func messagesCrossBetweenClients(s scene) {
	s.createTopic(4)
	var want []driver.Delivery
	for _, f := range driver.All {
		rich := s.message("订单-größe-🚢", "héllo, 世界 from "+f.Name+"\x00\x01\x02\xff")
		rich.Keys, rich.Flag = "ключ 鍵-🔑 "+f.Name, -7
		rich.Properties = map[string]string{userPrefix + "-città": `naïve "quoted" \ <b>&` + "\n\t"}
		compressed := s.message("big", strings.Repeat("压缩 "+f.Name, 1000))
		want = append(want, s.send(s.with(f).producer(), s.message("", f.Name), rich, compressed)...)
	}
	for _, f := range driver.All {
		s := s.with(f)
		s.receive(s.consumer(driver.Push, ""), want)
	}
}

// TestGroupSizes uses each member as the only name server of a client, then kills as many members as the
// group can spare (a lone node is restarted) and has consumers resume from their offsets.
func TestGroupSizes(t *testing.T) {
	for _, size := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			t.Parallel()
			k := newKeelmq(t, size)
			k.Start(t)
			s := newScene(t, k, driver.Go)
			s.createTopic(4)

			var want []driver.Delivery
			for i, addr := range k.NameServers() {
				s := s.with(driver.Defaults[i%len(driver.Defaults)])
				s.nameServers = []string{addr}
				want = append(want, s.send(s.producer(), s.numbered(addr, 4)...)...)
			}
			var consumers []*driver.Consumer
			for _, f := range driver.Defaults {
				consumers = append(consumers, s.with(f).consumer(driver.Push, ""))
			}
			for i, f := range driver.Defaults {
				s.with(f).receive(consumers[i], want)
				s.with(f).awaitCommits()
				consumers[i].Close(t)
			}

			for range max(1, size/2) {
				procstest.Leader(t, k.Group).Kill()
			}
			if size == 1 {
				k.Start(t)
			}
			// A new Java 5 client fails its first call if the name server that it picks is down.
			s.nameServers = awaitLeaderKnown(t, k)

			want = nil
			for _, f := range driver.Defaults {
				want = append(want, s.send(s.with(f).producer(), s.numbered(f.Name, 4)...)...)
			}
			for _, f := range driver.Defaults {
				s := s.with(f)
				s.receive(s.consumer(driver.Push, ""), want)
			}
		})
	}
}

// awaitLeaderKnown waits until every running member knows the leader, and returns their name servers.
func awaitLeaderKnown(t *testing.T, k keelmq) (nameServers []string) {
	t.Helper()
	eventually(t, patience, func() error {
		leader := procstest.Leader(t, k.Group) // the first winner may not last
		nameServers = nil
		for _, n := range k.Nodes {
			if !n.Running() {
				continue
			}
			if status, err := n.Status(t.Context()); !status.Ready || status.Leader != leader.Name {
				return errors.Join(err, fmt.Errorf("%s does not follow %s: %+v", n.Name, leader.Name, status))
			}
			nameServers = append(nameServers, n.NamesrvAddr)
		}
		return nil
	})
	return nameServers
}
