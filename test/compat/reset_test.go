package compat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/test/driver"
)

// TestMQAdmin covers Java's push consumers.
func TestRunningConsumersFollowAReset(t *testing.T) {
	t.Parallel()
	c := newKeelmq(t, 1)
	c.Start(t)
	for f, style := range map[driver.Flavor]driver.Style{
		driver.Go: driver.Push, driver.Go212: driver.Push, driver.Cpp: driver.Push, driver.Java4: driver.Lite, driver.Java5: driver.Lite,
	} {
		t.Run(f.Name, func(t *testing.T) {
			t.Parallel()
			sdk, err := client.Connect(t.Context(), strings.Join(c.NameServers(), ";"), client.WithTimeout(patience))
			require.NoError(t, err)
			defer sdk.Close()
			m := tool{scene: newScene(t, c, f), sdk: sdk}
			m.createTopic(1)
			sent := m.numbered("order", 5)
			m.send(m.producer(), sent...)
			consumer := m.consumer(style, "")
			m.receiveContent(consumer, sent...)
			m.awaitLag(0)

			moves, err := sdk.PlanReset(t.Context(), m.group, m.topic, 0, client.AtOffset(3))
			require.NoError(t, err)
			require.NoError(t, sdk.Reset(t.Context(), m.group, moves))
			m.awaitLag(0)
			m.receiveContent(consumer, append(sent, sent[3:]...)...)
		})
	}
}
