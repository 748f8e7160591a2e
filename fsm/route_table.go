package fsm

import (
	"encoding/json"

	"github.com/tidwall/btree"
)

// RouteTable is the topics of a registered broker group, by name. It never changes: a
// change makes a new table that shares most of its memory with the old one. So a reader
// needs no lock, and Commit copies little, however many topics there are. The zero value is empty.
type RouteTable struct {
	tree routeTree
}

// routeTree is a *btree.Map, behind an interface for the same reason as tree.
type routeTree interface {
	Len() int
	Get(name string) (TopicSettings, bool)
	Scan(yield func(string, TopicSettings) bool)
}

// Len returns the number of topics.
func (t RouteTable) Len() int {
	if t.tree == nil {
		return 0
	}
	return t.tree.Len()
}

// Get returns a topic's settings.
func (t RouteTable) Get(name string) (settings TopicSettings, found bool) {
	if t.tree == nil {
		return settings, false
	}
	return t.tree.Get(name)
}

// All yields the topics in the order of their names.
func (t RouteTable) All(yield func(string, TopicSettings) bool) {
	if t.tree != nil {
		t.tree.Scan(yield)
	}
}

// forkRoutes returns a tree that may be changed. Only Commit calls it, so never two goroutines at once.
func forkRoutes(t RouteTable) *btree.Map[string, TopicSettings] {
	if t.tree == nil {
		return new(btree.Map[string, TopicSettings])
	}
	return t.tree.(*btree.Map[string, TopicSettings]).Copy()
}

func (t RouteTable) with(topics map[string]TopicSettings) RouteTable {
	tree := forkRoutes(t)
	for name, settings := range topics {
		if settings.Name == name {
			settings.Name = name // one copy of the text
		}
		tree.Set(name, settings)
	}
	return RouteTable{tree}
}

func (t RouteTable) without(name string) RouteTable {
	tree := forkRoutes(t)
	tree.Delete(name)
	return RouteTable{tree}
}

// MarshalJSON gives the table the form of a map.
func (t RouteTable) MarshalJSON() ([]byte, error) {
	data := []byte{'{'}
	for name, settings := range t.All {
		if len(data) > 1 {
			data = append(data, ',')
		}
		data = append(append(append(data, marshal(name)...), ':'), marshal(settings)...)
	}
	return append(data, '}'), nil
}

// UnmarshalJSON reads that form.
func (t *RouteTable) UnmarshalJSON(data []byte) error {
	var topics map[string]TopicSettings
	err := json.Unmarshal(data, &topics)
	*t = RouteTable{}.with(topics)
	return err
}
