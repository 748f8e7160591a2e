package remoting

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestALentBodyIsReleasedOnlyOnceItIsSent(t *testing.T) {
	near, far := net.Pipe()
	conn := Start(near, nil)
	defer conn.Close()
	sizes := []int{minLent, 10, 0, 4 * maxChunk, 4*maxChunk + 1, 2 * maxChunk, minLent - 1, 9 * maxChunk, 1}
	var released sync.WaitGroup
	released.Add(len(sizes))
	for i, size := range sizes {
		body := bytes.Repeat([]byte{byte(i + 1)}, size)
		conn.Reply(&Command{Opaque: int32(i)}, &Command{Body: body, ReleaseBody: func() {
			clear(body)
			released.Done()
		}})
	}
	reader := NewReader(far)
	for i, size := range sizes {
		reply, err := reader.Read()
		require.NoError(t, err)
		require.EqualValues(t, i, reply.Opaque)
		require.True(t, bytes.Equal(bytes.Repeat([]byte{byte(i + 1)}, size), reply.Body), "body %d", i)
	}
	released.Wait()
	conn.Flush()
}
