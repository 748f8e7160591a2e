package peer

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/internal/fuzztest"
)

// FuzzMessages takes its input as a stream of messages.
func FuzzMessages(f *testing.F) {
	const limit = 1 << 30
	header := func(kind Kind, size int) []byte { return be.AppendUint32([]byte{byte(kind)}, uint32(size)) }
	f.Add(append(header(FirstKind, 5), "entry"...))
	f.Add(header(FirstKind, limit))
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bounded(t, len(data), trustedSize, func() {
			c, rest := &Conn{in: bufio.NewReader(bytes.NewReader(data))}, data
			for kind, payload, err := c.Receive(limit); err == nil; kind, payload, err = c.Receive(limit) {
				var found bool
				rest, found = bytes.CutPrefix(rest, append(header(kind, len(payload)), payload...))
				require.True(t, found)
			}
		})
	})
}
