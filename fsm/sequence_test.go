package fsm_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

func TestARepeatIsNeverStoredTwiceHoweverManyProducersFollow(t *testing.T) {
	r := withSegments(t, t.TempDir(), 0)
	defer r.Close()
	record := message.Record{Topic: sample.Topic, QueueID: sample.QueueID, Body: []byte("x")}
	last := func(c fsm.Commands) fsm.Outcome {
		results := commit(t, r, 1, false, c.Append(&record).Elapse(time.Millisecond))
		return results[len(results)-2].Outcome
	}
	crowd := func(name string) {
		var c fsm.Commands
		for i := range 50_000 {
			c = c.Sequence(name+strconv.Itoa(i), 1, 1).Append(&record)
		}
		last(c)
	}
	repeat := func(producer string, age time.Duration) fsm.Outcome {
		return last(fsm.Commands{}.Repeat(producer, 1, 1, age))
	}

	require.Equal(t, fsm.Done, repeat("p", time.Second), "its first attempt did not arrive")
	crowd("a")
	require.Equal(t, fsm.Duplicate, repeat("p", time.Second))
	crowd("b")
	require.Equal(t, fsm.Forgotten, repeat("p", time.Second))
	require.Equal(t, fsm.Done, last(fsm.Commands{}.Sequence("new", 1, 1)), "a first attempt is never refused")

	commit(t, r, 1, false, fsm.Commands{}.Elapse(5*time.Minute))
	require.Equal(t, fsm.Forgotten, repeat("p", 5*time.Minute))
	require.Equal(t, fsm.Done, repeat("q", time.Second), "nothing has been forgotten since its first attempt")
}
