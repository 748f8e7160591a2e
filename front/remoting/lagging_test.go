package remotingfront_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/remoting"
)

func TestLaggingNodeDoesNotAnswerByOldAccounts(t *testing.T) {
	c := startCluster(t, 3, withMetrics(t))
	lagging, k := c.follower(), c.dial(c.leader())
	page := func() int {
		request, err := http.NewRequestWithContext(c.ctx(), http.MethodGet, "http://"+c.nodes[lagging].HTTPAddr+"/status", nil)
		require.NoError(t, err)
		reply, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer reply.Body.Close()
		return reply.StatusCode
	}
	status := func() remoting.Code {
		conn, err := remoting.Dial(c.ctx(), c.nodes[lagging].NamesrvAddr, nil)
		require.NoError(t, err)
		defer conn.Close()
		reply, err := conn.Call(c.ctx(), remoting.NewCommand(remoting.GetStatus))
		if err != nil {
			return remoting.SystemError // it has just dismissed its clients
		}
		return reply.Code
	}
	c.leaveBehind(lagging, k)
	k.putTopic("unseen", 1)
	require.Equal(t, http.StatusOK, page(), "it lags, but not in its accounts")

	k.must(remoting.PutAccounts, remoting.Marshal([]acl.Account{{AccessKey: "root", SecretKey: "not a real secret", Role: acl.Admin}}))
	c.until("it refuses", func() bool {
		return page() == http.StatusServiceUnavailable && status() == remoting.ServiceNotAvailable
	})

	for name := range c.nodes {
		if name != lagging {
			require.NoError(t, c.Kill(name))
		}
	}
	c.until("with no majority it answers", func() bool { return page() == http.StatusOK && status() == remoting.Success })
}
