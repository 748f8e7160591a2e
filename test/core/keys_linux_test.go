package core

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/procs"
	"github.com/keelmq/keelmq/internal/procs/procstest"
	"github.com/keelmq/keelmq/remoting"
)

// Each row sends more than one segment of the default size, whose whole index would not fit.
func TestManyKeysStayWithinTheMemoryLimit(t *testing.T) {
	const senders, total = 32, 288 << 20
	for _, count := range []int{100, 1000} {
		t.Run(fmt.Sprint(count, " keys"), func(t *testing.T) {
			if testing.Short() && count == 100 {
				t.Skip("the other row is the harder one")
			}
			g := procstest.Start(t, procs.Options{Size: 1, Env: []string{"GOMEMLIMIT=409MiB"}})
			n := g.Nodes[0]
			keys := make([]string, count)
			for i := range keys {
				keys[i] = strconv.FormatInt(int64(i), 36)
			}
			properties := "KEYS=" + strings.Join(keys, " ")
			call := func(conn *remoting.Conn, request *remoting.Command) bool {
				reply, err := conn.Call(t.Context(), request)
				return assert.NoError(t, err) && assert.NoError(t, reply.Err())
			}
			conn := dialNode(t, n.BrokerAddr)
			call(conn, makeTopic("keyed", 1))
			var sending sync.WaitGroup
			for range senders {
				sending.Go(func() {
					for sent := 0; sent < total/senders && call(conn, sendTo("keyed", properties, []byte("x"))); {
						sent += len(properties) + 150
					}
				})
			}
			sending.Wait()

			peak := peakMemory(t, n)
			n.Kill()
			procstest.Up(t, g)
			call(dialNode(t, n.BrokerAddr), request(remoting.QueryMessage, "topic", "keyed", "key", "0", "maxNum", 1, "beginTimestamp", 0, "endTimestamp", 1<<62))
			t.Logf("the node peaked at %d MiB, and at %d MiB when it started again", peak>>20, peakMemory(t, n)>>20)
			require.Less(t, max(peak, peakMemory(t, n)), memoryCap)
		})
	}
}
