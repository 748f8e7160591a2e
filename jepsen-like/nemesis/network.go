package nemesis

import (
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/jepsen-like/cluster"
)

var cut = cluster.Rule{Cut: true}

func networkFaults() []Fault {
	return slices.Concat(
		aimed("isolate", Network, isolate, one, leader),
		aimed("mute", Network, func(s *Scene, victims nodes) { oneWay(s, victims, true) }, leader),
		aimed("deafen", Network, func(s *Scene, victims nodes) { oneWay(s, victims, false) }, one, leader),
		aimed("delay", Network, delay, leader, all),
		aimed("reset", Network, reset, leader, all),
		[]Fault{
			{Name: "halves", Family: Network, Tolerated: true, Inject: halves},
			{Name: "bridge", Family: Network, Tolerated: true, Inject: bridge},
			{Name: "shatter", Family: Network, Alone: true, Inject: shatter},
			{Name: "ring", Family: Network, Tolerated: true, Inject: ring},
		})
}

// partition imposes rules. On healing, the bytes that were held back either arrive late or are lost with
// their connections.
func (s *Scene) partition(rules []cluster.Rule) {
	s.onHeal(s.Cluster.Network.Impose(rules...))
	if s.Rand.IntN(2) == 0 {
		s.onHeal(func() { s.dropHeld(rules) })
	}
}

func (s *Scene) dropHeld(rules []cluster.Rule) {
	s.Cluster.Network.Reset(func(from, to string) bool {
		return slices.ContainsFunc(rules, func(r cluster.Rule) bool {
			return r.From == from && r.To == to || r.From == to && r.To == from
		})
	})
}

func (s *Scene) around(victims nodes) []cluster.Rule {
	return cluster.Between(victims, without(s.Cluster.Nodes, victims), cut)
}

func isolate(s *Scene, victims nodes) { s.partition(s.around(victims)) }

func oneWay(s *Scene, victims nodes, outbound bool) {
	s.partition(slices.DeleteFunc(s.around(victims), func(r cluster.Rule) bool { return (r.From == victims[0].Name) != outbound }))
}

// halves leaves the leader in the smaller half.
func halves(s *Scene) {
	order := s.leaderFirst()
	small := order[:len(order)-s.quorum()]
	s.describe("%s | %s", names(small), names(without(order, small)))
	isolate(s, small)
}

// shatter cuts every link, for longer than a node holds a request and than an official client waits for it.
func shatter(s *Scene) {
	s.describe("all")
	s.partition(cluster.Between(s.Cluster.Nodes, s.Cluster.Nodes, cut))
	sleep(s.ctx, between(s.Rand, 3*time.Second, 5*time.Second))
}

// bridge makes two halves that both reach the node in the middle.
func bridge(s *Scene) {
	order := s.shuffled()
	middle := len(order) / 2
	s.describe("%s - %s - %s", names(order[:middle]), order[middle].Name, names(order[middle+1:]))
	s.partition(cluster.Between(order[:middle], order[middle+1:], cut))
}

// ring lets each node reach only its neighbours: each sees a majority, and no two the same one.
// A ring of three would be whole, so it is opened into a line.
func ring(s *Scene) {
	order := s.shuffled()
	var rules []cluster.Rule
	var path strings.Builder
	for i, n := range order {
		path.WriteString(n.Name + " - ")
		for j := i + 2; j < len(order); j++ {
			if j-i < len(order)-1 || len(order) == 3 {
				rules = append(rules, cluster.Between(order[i:i+1], order[j:j+1], cut)...)
			}
		}
	}
	s.describe("%s...", path.String())
	s.partition(rules)
}

func delay(s *Scene, victims nodes) {
	by := between(s.Rand, 5*time.Millisecond, 100*time.Millisecond).Round(time.Millisecond)
	s.describe("%s by %v", names(victims), by)
	rules := cluster.Between(victims, s.Cluster.Nodes, cluster.Rule{Delay: by})
	// Two victims name the link between them twice.
	var unique []cluster.Rule
	for _, r := range rules {
		if !slices.Contains(unique, r) {
			unique = append(unique, r)
		}
	}
	s.onHeal(s.Cluster.Network.Impose(unique...))
}

func reset(s *Scene, victims nodes) {
	for range 1 + s.Rand.IntN(5) {
		s.dropHeld(cluster.Between(victims, s.Cluster.Nodes, cut))
		sleep(s.ctx, between(s.Rand, 0, 80*time.Millisecond))
	}
}
