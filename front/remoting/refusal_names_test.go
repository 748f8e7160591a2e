package remotingfront

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/remoting"
)

func TestARefusalIsNamedFromABodyThatIsCutShort(t *testing.T) {
	for body, want := range map[string][]string{
		`{"clientID":"c","consumerDataSet":[{"subscriptionDataSet":[{"topic":"t"}],"groupName":"a"},{"n":1,"groupName":"b"},{"gro`: {"c", "a,b", ""},
		`{"producerDataSet":[{"groupName":"p"},{"groupName":"q"}],"clientID":"c"}`:                                                 {"c", "p", ""},
		`]`: {"", "", ""},
	} {
		clientID, group, topic := namesIn(remoting.NewCommand(remoting.Heartbeat).WithBody([]byte(body)))
		require.Equal(t, want, []string{clientID, group, topic}, body)
	}
}
