package consuming_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/broker/consuming"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

// borrower keeps the pages that it is lent.
type borrower struct {
	receiver
	results chan consuming.PullResult
}

func (b borrower) Pulled(result consuming.PullResult) { b.results <- result }

func TestAPullGetsAMebibyteThatStaysItsOwnUntilReleased(t *testing.T) {
	f := start(t)
	record := message.Record{Topic: queue.Topic, Body: make([]byte, 1<<10)}
	for range 4 {
		var commands fsm.Commands
		for range 500 {
			commands = commands.Append(&record)
		}
		_, err := f.Lead.Do(commands)
		require.NoError(t, err)
	}
	c, b := f.member(), borrower{make(receiver, 1), make(chan consuming.PullResult, 1)}
	borrow := func(offset int64) (result consuming.PullResult) {
		request := consuming.PullRequest{GroupQueue: queue, Offset: offset, MaxCount: 1024}
		require.NoError(t, c.Reader.Pull(c.Who, &consuming.Pull{PullRequest: request}, b))
		select {
		case result = <-b.results:
		case failed := <-b.receiver:
			require.NoError(t, failed.err)
		}
		return result
	}
	first := borrow(0)
	require.EqualValues(t, 1<<20/record.Size(), first.Next)
	before := bytes.Clone(first.Records)
	for range 4 {
		borrow(first.Next).Release()
	}
	require.True(t, bytes.Equal(before, first.Records))
}
