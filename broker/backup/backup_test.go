package backup_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/backup"
	"github.com/keelmq/keelmq/broker/brokertest"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestLargeEntryComesInParts(t *testing.T) {
	t.Parallel()
	b, body := brokertest.Start(t), bytes.Repeat([]byte("abc"), 1<<20)
	_, err := b.Lead.Do(fsm.Encode(fsm.PutTopic{Config: topics.Plain("orders", 1)}).Append(&message.Record{Topic: "orders", Body: body}))
	require.NoError(t, err)
	reader, err := b.Backup.Open(b.Admin)
	require.NoError(t, err)
	log, err := reader.Range()
	require.NoError(t, err)

	copies := 0
	for index := log.First; index <= log.Last; index++ {
		first, err := reader.Entries(backup.Request{Group: log.Group, Index: int64(index)})
		require.NoError(t, err)
		if len(first.Data) < first.Size {
			rest, err := reader.Entries(backup.Request{Group: log.Group, Index: int64(index), Skip: int64(len(first.Data))})
			require.NoError(t, err)
			copies += bytes.Count(append(first.Data, rest.Data...), body)
		}
	}
	require.Equal(t, 1, copies)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	_, err := b.Backup.Open(b.Account("user", nil, nil))
	brokertest.Refused(t, message.Forbidden, err)

	reader, err := b.Backup.Open(b.Admin)
	require.NoError(t, err)
	log, err := reader.Range()
	require.NoError(t, err)
	for kind, request := range map[message.Kind]backup.Request{
		message.Invalid: {Group: log.Group}, message.Forbidden: {Group: "other", Index: 1},
		message.Unavailable: {Group: log.Group, Index: 1 << 40}, message.NotFound: {Group: log.Group, Index: 1},
	} {
		_, err := reader.Checkpoint(request)
		brokertest.Refused(t, kind, err)
	}
}
