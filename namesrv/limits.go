package namesrv

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
)

// These are checked against what is applied, so changes in flight, one for each
// connection, can pass them by their own size.
const (
	// MaxName bounds the names in a registration, and a setting's namespace and key.
	MaxName          = 255
	maxFilterServers = 256
	maxSettings      = 10_000
	// The memory of a registered broker, of one of its topics, and of a setting, without their text.
	brokerMemory, routeMemory, settingMemory = 2000, 480, 600
)

// routesLimit and settingsLimit are their parts of the node's memory.
func routesLimit() int   { return int(admission.PlanFor(memory.Limit()).Routes) }
func settingsLimit() int { return int(admission.PlanFor(memory.Limit()).Settings) }

func sizeOfBroker(name, cluster string, b *fsm.Broker) int {
	return brokerMemory + memory.OfText(name, cluster, b.HAAddr) + memory.OfText(b.FilterServers...) + 16*len(b.FilterServers)
}

func sizeOfRoute(name string, config *fsm.TopicSettings) int {
	size := routeMemory + memory.OfText(name, config.FilterType)
	if config.Name != name { // otherwise the table keeps one copy
		size += memory.OfText(config.Name)
	}
	if len(config.Attributes) > 0 || config.Mapping != nil {
		encoded, _ := json.Marshal(config)         // plain data
		size += 2 * memory.OfText(string(encoded)) // maps take more than their text
	}
	return size
}

func sizeOfRoutes(routes fsm.Routes) (size int) {
	for name, g := range routes.Brokers {
		for _, b := range g.Members {
			size += sizeOfBroker(name, g.Cluster, &b)
		}
		for topic, config := range g.Topics.All {
			size += sizeOfRoute(topic, &config)
		}
	}
	return size
}

func checkNames(names ...string) error {
	if at := slices.IndexFunc(names, func(name string) bool { return len(name) > MaxName }); at >= 0 {
		return message.Errorf(message.Invalid, "the name %.40q has %d bytes, and the limit is %d", names[at], len(names[at]), MaxName)
	}
	return nil
}

// checkRegistration holds the routes to a limit in bytes, but never refuses a registration that adds nothing.
func checkRegistration(routes fsm.Routes, change *fsm.RegisterBroker, limit int) error {
	if len(change.Broker.FilterServers) > maxFilterServers {
		return message.Errorf(message.Invalid, "a broker has at most %d filter servers", maxFilterServers)
	}
	if err := cmp.Or(checkNames(change.Cluster, change.Name, change.Broker.HAAddr), checkNames(change.Broker.FilterServers...)); err != nil {
		return err
	}
	g, growth := routes.Group(change.Name), sizeOfBroker(change.Name, change.Cluster, &change.Broker)
	if b, found := g.Members[change.Addr]; found {
		growth -= sizeOfBroker(change.Name, g.Cluster, &b)
	}
	for name, config := range change.Topics {
		if err := checkNames(name, config.Name); err != nil {
			return err
		}
		growth += sizeOfRoute(name, &config)
		if known, found := g.Topics.Get(name); found {
			growth -= sizeOfRoute(name, &known)
		}
	}
	if growth > 0 && sizeOfRoutes(routes)+growth > limit {
		return message.Errorf(message.Failed, "the registered brokers and their topics would pass the %d MiB that the name server's memory allows", limit>>20)
	}
	return nil
}

// checkSetting never refuses a removal.
func checkSetting(routes fsm.Routes, change fsm.SetKV) error {
	if change.Value == "" {
		return nil
	}
	count, bytes := 1, settingMemory+memory.OfText(change.Namespace, change.Key, change.Value)
	for namespace, settings := range routes.KV {
		for key, value := range settings {
			if namespace != change.Namespace || key != change.Key {
				count, bytes = count+1, bytes+settingMemory+memory.OfText(namespace, key, value)
			}
		}
	}
	if count > maxSettings || bytes > settingsLimit() {
		return message.Errorf(message.Failed, "the name server is at its limit of %d settings or %d MiB of memory for them", maxSettings, settingsLimit()>>20)
	}
	return checkNames(change.Namespace, change.Key)
}
