package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
	"github.com/keelmq/keelmq/jepsen-like/history"
)

// Scene is one fault in progress.
type Scene struct {
	*Nemesis
	Rand *rand.Rand

	ctx    context.Context
	record history.Fault
	heals  []func()
	err    error
}

// describe says what the fault did. One that found nothing to do says nothing, and is not counted.
func (s *Scene) describe(format string, args ...any) { s.record.Detail = fmt.Sprintf(format, args...) }

// onHeal adds a step to the healing. Like deferred calls, the steps run last first.
func (s *Scene) onHeal(heal func()) { s.heals = append(s.heals, heal) }

func (s *Scene) must(err error) { s.err = errors.Join(s.err, err) }

func (s *Scene) finish() {
	for _, heal := range slices.Backward(s.heals) {
		heal()
	}
	if s.record.End = s.Recorder.Now(); s.record.Detail != "" {
		s.Recorder.With(func(h *history.History) { h.Faults = append(h.Faults, s.record) })
	}
}

type nodes = []*cluster.Node

func (s *Scene) shuffled() nodes {
	all := slices.Clone(s.Cluster.Nodes)
	s.Rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// leaderFirst returns the leader, then the others in random order.
func (s *Scene) leaderFirst() nodes {
	leader := nodes{s.Cluster.Leader()}
	return append(leader, without(s.shuffled(), leader)...)
}

func (s *Scene) quorum() int { return len(s.Cluster.Nodes)/2 + 1 }

func without(all, some nodes) nodes {
	return slices.DeleteFunc(slices.Clone(all), func(n *cluster.Node) bool { return slices.Contains(some, n) })
}

func names(some nodes) string {
	var all []string
	for _, n := range some {
		all = append(all, n.Name)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// A target chooses the nodes that a fault strikes.
type target struct {
	name     string
	minority bool
	pick     func(*Scene) nodes
}

var (
	one      = target{"one", true, func(s *Scene) nodes { return s.shuffled()[:1] }}
	leader   = target{"leader", true, func(s *Scene) nodes { return s.leaderFirst()[:1] }}
	majority = target{"majority", false, func(s *Scene) nodes { return s.shuffled()[:s.quorum()] }}
	all      = target{"all", false, (*Scene).shuffled}
)

func alone(faults []Fault) []Fault {
	for i := range faults {
		faults[i].Alone = true
	}
	return faults
}

// aimed makes one fault for each target. Those that strike a minority are Tolerated.
func aimed(name, family string, inject func(*Scene, nodes), targets ...target) (faults []Fault) {
	for _, t := range targets {
		faults = append(faults, Fault{Name: name + "-" + t.name, Family: family, Tolerated: t.minority, Inject: func(s *Scene) {
			victims := t.pick(s)
			s.describe("%s", names(victims))
			inject(s, victims)
		}})
	}
	return faults
}
