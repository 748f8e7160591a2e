package namesrv

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
)

func TestOnlyWhatAddsToFullTablesIsRefused(t *testing.T) {
	group := &fsm.BrokerGroup{Members: map[string]fsm.Broker{"": {}}}
	require.NoError(t, json.Unmarshal([]byte(`{"0":{}}`), &group.Topics))
	routes := fsm.Routes{Brokers: map[string]*fsm.BrokerGroup{"0": group}, KV: map[string]map[string]string{"n": {}}}
	for i := range maxSettings {
		routes.KV["n"][strconv.Itoa(i)] = "v"
	}
	register := func(topic string, filterServers int) error {
		return checkRegistration(routes, &fsm.RegisterBroker{
			Name: "0", Topics: map[string]fsm.TopicSettings{topic: {}}, Broker: fsm.Broker{FilterServers: make([]string, filterServers)},
		}, sizeOfRoutes(routes)-1)
	}
	require.NoError(t, register("0", 0))
	require.ErrorContains(t, register("new", 0), "the name server's memory allows")
	require.ErrorContains(t, register("0", maxFilterServers+1), "256 filter servers")
	require.ErrorContains(t, register(strings.Repeat("x", MaxName+1), 0), "the limit is 255")

	require.NoError(t, checkSetting(routes, fsm.SetKV{Namespace: "n", Key: "0", Value: "other"}))
	require.NoError(t, checkSetting(routes, fsm.SetKV{Namespace: "n", Key: "new"}))
	require.ErrorContains(t, checkSetting(routes, fsm.SetKV{Namespace: "n", Key: "new", Value: "v"}), "10000 settings")
}
