package namesrv

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
)

func TestOnlyWhatAddsToFullTablesIsRefused(t *testing.T) {
	routes := &fsm.Routes{Brokers: map[string]*fsm.BrokerGroup{}, KV: map[string]map[string]string{"n": {}}}
	group := &fsm.BrokerGroup{Topics: map[string]fsm.TopicSettings{}, Members: map[string]fsm.Broker{"": {}}}
	for i := range maxSettings {
		routes.KV["n"][strconv.Itoa(i)], group.Topics[strconv.Itoa(i)] = "v", fsm.TopicSettings{}
	}
	for i := range 1 + routesLimit()/routeMemory/maxSettings {
		routes.Brokers[strconv.Itoa(i)] = group
	}
	register := func(topic string, filterServers int) error {
		return roomForRegistration(routes, &fsm.RegisterBroker{
			Name: "0", Topics: map[string]fsm.TopicSettings{topic: {}}, Broker: fsm.Broker{FilterServers: make([]string, filterServers)},
		})
	}
	require.NoError(t, register("0", 0))
	require.ErrorContains(t, register("new", 0), "the name server's memory allows")
	require.ErrorContains(t, register("0", maxFilterServers+1), "256 filter servers")
	require.ErrorContains(t, register(strings.Repeat("x", maxName+1), 0), "the limit is 255")

	require.NoError(t, roomForSetting(routes, fsm.SetKV{Namespace: "n", Key: "0", Value: "other"}))
	require.NoError(t, roomForSetting(routes, fsm.SetKV{Namespace: "n", Key: "new"}))
	require.ErrorContains(t, roomForSetting(routes, fsm.SetKV{Namespace: "n", Key: "new", Value: "v"}), "10000 settings")
}
