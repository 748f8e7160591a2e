package namesrv

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/remoting"
)

// These are checked against what is applied, so changes in flight, one for each
// connection, can pass them by their own size.
const (
	// maxName bounds the names in a registration, and a setting's namespace and key.
	maxName = 255
	// maxRoutes bounds the topics of all registered brokers together.
	maxRoutes        = 1_000_000
	maxFilterServers = 256
	maxSettings      = 10_000
	maxSettingBytes  = 16 << 20
)

func checkNames(names ...string) error {
	if at := slices.IndexFunc(names, func(name string) bool { return len(name) > maxName }); at >= 0 {
		return remoting.Errorf(remoting.InvalidParameter, "the name %.40q has %d bytes, and the limit is %d", names[at], len(names[at]), maxName)
	}
	return nil
}

// roomForRegistration never refuses one that adds nothing.
func roomForRegistration(routes *fsm.Routes, change *fsm.RegisterBroker) error {
	if len(change.Broker.FilterServers) > maxFilterServers {
		return remoting.Errorf(remoting.InvalidParameter, "a broker has at most %d filter servers", maxFilterServers)
	}
	if err := cmp.Or(checkNames(change.Cluster, change.Name, change.Broker.HAAddr), checkNames(change.Broker.FilterServers...)); err != nil {
		return err
	}
	known, total := cmp.Or(routes.Brokers[change.Name], &fsm.BrokerGroup{}).Topics, 0
	for name, config := range change.Topics {
		if err := checkNames(name, config.Name); err != nil {
			return err
		}
		if m := config.Mapping; m != nil {
			if err := checkNames(m.Topic, m.Scope, m.BrokerName); err != nil {
				return err
			}
		}
		total += max(weightOf(config)-weightIn(known, name), 0)
	}
	if total == 0 {
		return nil
	}
	for _, g := range routes.Brokers {
		for _, config := range g.Topics {
			total += weightOf(config)
		}
	}
	if total > maxRoutes {
		return remoting.Errorf(remoting.SystemError, "the name server is at its limit of %d topics of registered brokers", maxRoutes)
	}
	return nil
}

// weightOf is how much a topic counts towards maxRoutes: a static one also by its queues.
func weightOf(config remoting.TopicConfig) int {
	if config.Mapping == nil {
		return 1
	}
	return 2 + len(config.Mapping.Queues)/8
}

func weightIn(topics map[string]remoting.TopicConfig, name string) int {
	if config, found := topics[name]; found {
		return weightOf(config)
	}
	return 0
}

// roomForSetting never refuses a removal.
func roomForSetting(routes *fsm.Routes, change fsm.SetKV) error {
	if change.Value == "" {
		return nil
	}
	count, bytes := 1, len(change.Value)
	for namespace, settings := range routes.KV {
		for key, value := range settings {
			if namespace != change.Namespace || key != change.Key {
				count, bytes = count+1, bytes+len(value)
			}
		}
	}
	if count > maxSettings || bytes > maxSettingBytes {
		return remoting.Errorf(remoting.SystemError, "the name server is at its limit of %d settings or %d MiB of them", maxSettings, maxSettingBytes>>20)
	}
	return checkNames(change.Namespace, change.Key)
}
