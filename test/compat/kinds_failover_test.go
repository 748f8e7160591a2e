package compat

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/test/driver"
)

// BrokerAddr is the balancer's, which outlives any node.
func (b balanced) BrokerAddr() string { return b.front }

// TestKindsThroughACrash kills the leader in the middle of each scenario, all of which call crash once.
func TestKindsThroughACrash(t *testing.T) {
	t.Parallel()
	type scenario func(s scene, crash func())
	for _, p := range placements {
		scenarios := map[string]scenario{"ordered": orderResumes, "pending": pendingSurvives}
		if !p.onLeader {
			scenarios["relayed"] = relayCarriesServerRequests
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			b := startBalanced(t)
			leader := procstest.Leader(t, b.Group)
			followers := slices.DeleteFunc(slices.Clone(b.Nodes), func(n *procs.Node) bool { return n == leader })
			if p.onLeader {
				b.steer(t, leader)
			} else {
				b.steer(t, followers...)
			}
			nameServers := []string{followers[0].NamesrvAddr, followers[1].NamesrvAddr}

			var prepared, finished sync.WaitGroup
			crashed := make(chan struct{})
			defer finished.Wait()
			defer close(crashed)
			for _, f := range driver.Defaults {
				warmUp(t, f, nameServers)
				for name, run := range scenarios {
					prepared.Add(1)
					finished.Go(func() {
						ready := sync.OnceFunc(prepared.Done)
						defer ready()
						t.Run(name+"/"+f.Name, func(t *testing.T) {
							s := newScene(t, b, f)
							s.nameServers = nameServers
							run(s, func() {
								ready()
								<-crashed
							})
						})
					})
				}
			}
			prepared.Wait()
			b.steer(t, followers...)
			leader.Kill()
			awaitLeaderKnown(t, b.keelmq)
		})
	}
}

func orderResumes(s scene, crash func()) {
	queue := s.createTopic(1)[0]
	a := s.app(driver.AppConfig{Orderly: true})
	want := s.sendInOrder(a.Producer, queue, "before", 10)
	s.awaitInOrder(a.Consumer, want)
	// The consumer may still be at work on these when the leader dies.
	want = append(want, s.sendInOrder(a.Producer, queue, "during", 10)...)
	crash()
	require.False(s, s.rivalLocks(queue), "the new leader must know the lock")
	want = append(want, s.sendInOrder(s.producer(), queue, "after", 10)...)
	s.awaitInOrder(a.Consumer, want)
}

// pendingSurvives has the new leader ask a producer that the old one never saw.
func pendingSurvives(s scene, crash func()) {
	s.createTopic(1)
	tx := s.sender(driver.AppConfig{Transactional: true})
	// This producer is gone before the first check.
	s.send(tx.Producer, s.marked("rolled back", driver.CheckedDecision, "rollback", "CHECK_IMMUNITY_TIME_IN_SECONDS", "15"),
		s.marked("committed", driver.CheckedDecision, "commit", "CHECK_IMMUNITY_TIME_IN_SECONDS", "16"))
	tx.Close(s)
	p, due := s.producer(), time.Now().Add(15*time.Second).Truncate(time.Millisecond)
	s.send(p, s.marked("timer", "TIMER_DELAY_SEC", "15"))
	p.Close(s)
	crash()

	c := s.consumer(driver.Push, "")
	// A producer knows a broker only once it has sent there.
	s.send(s.sender(driver.AppConfig{Transactional: true}).Producer, s.marked("after", driver.Decision, "commit"))
	for _, arrival := range s.awaitBodies(c, "after", "committed", "timer") {
		require.False(s, string(arrival.Body) == "timer" && arrival.At.Before(due), "the timer is early")
	}
}

// relayCarriesServerRequests starts while every client is on a follower: the leader's replies and
// check-backs reach them through it.
func relayCarriesServerRequests(s scene, crash func()) {
	queue := s.createTopic(1)[0]
	responder := s.app(driver.AppConfig{})
	s.group += "_requester"
	requester := s.sender(driver.AppConfig{})
	s.group += "_tx"
	tx := s.sender(driver.AppConfig{Transactional: true})

	var want []string
	round := func(name string) {
		s.send(tx.Producer, s.marked("checked "+name, driver.CheckedDecision, "commit", "CHECK_IMMUNITY_TIME_IN_SECONDS", "1"))
		want = append(want, "checked "+name)
		s.awaitBodies(responder.Consumer, want...)
		require.Equal(s, "re: "+name, requester.Request(s, queue, s.message("", name)))
		want = append(want, name)
	}
	round("before")
	crash()
	round("after")
}
