package compat

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/test/driver"
)

// badFramesHarmNobody sends frames that cannot be decoded while an official client is at work.
func badFramesHarmNobody(s scene) {
	s.createTopic(1)
	p, c := s.producer(), s.consumer(driver.Push, "")

	frame := func(length, headerWord uint32, rest string) []byte {
		return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, length), headerWord), rest...)
	}
	var want []driver.Delivery
	for name, bad := range map[string][]byte{
		"frame of 1 GiB":          frame(1<<30, 8, `{"a":10}`),
		"header beyond the frame": frame(12, 500, `{"a":10}`),
		"broken JSON":             frame(12, 8, `{"code":`),
		"short binary header":     frame(12, 1<<24|8, "8 bytes."),
		"unknown encoding":        frame(12, 9<<24|8, `{"a":10}`),
	} {
		for _, addr := range []string{s.cluster.BrokerAddr(), s.nameServers[0]} {
			conn, err := net.Dial("tcp", addr)
			require.NoError(s, err)
			require.NoError(s, conn.SetDeadline(time.Now().Add(patience)))
			_, err = conn.Write(bad)
			require.NoError(s, err)
			_, err = io.ReadFull(conn, make([]byte, 1))
			require.NotErrorIs(s, err, os.ErrDeadlineExceeded, "%s: %s neither answered nor closed", name, addr)
			require.NoError(s, conn.Close())
		}
		want = append(want, s.send(p, s.message("", name))...)
	}
	s.receive(c, want)
}
