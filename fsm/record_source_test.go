package fsm_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/faultfs"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/store"
)

// wideLog describes a topic whose queues are sent to in turn.
type wideLog struct{ queues, rounds, bodySize int }

const messagesPerEntry = 128

func (w wideLog) body(queue, round int) []byte {
	return fmt.Appendf(nil, "%*s", w.bodySize, fmt.Sprint("queue ", queue, " round ", round, "."))
}

// lead writes the log as a leader does, with each entry's messages grouped by queue.
func (w wideLog) lead(tb testing.TB, fsys store.FS, dir string) *fsm.Replica {
	r := open(tb, fsys, dir)
	commit(tb, r, 1, false, fsm.Encode(putTopic("wide", w.queues)))
	roundsPerEntry := max(messagesPerEntry/w.queues, 1)
	for round := 0; round < w.rounds; round += roundsPerEntry {
		for first := 0; first < w.queues; first += messagesPerEntry {
			var commands fsm.Commands
			for queue := first; queue < min(first+messagesPerEntry, w.queues); queue++ {
				for i := round; i < min(round+roundsPerEntry, w.rounds); i++ {
					commands = commands.Append(&message.Record{Topic: "wide", QueueID: int32(queue), Body: w.body(queue, i)})
				}
			}
			commit(tb, r, 1, false, commands)
		}
	}
	return r
}

// reopened is lead and a restart, after which no entry is in memory.
func (w wideLog) reopened(t *testing.T, fsys store.FS, dir string) *fsm.Replica {
	require.NoError(t, w.lead(t, faultfs.New(), dir).Close())
	r := open(t, fsys, dir)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

func (w wideLog) requireQueue(t *testing.T, r *fsm.Replica, queue int) {
	page, err := r.Read(nil, fsm.Query{Topic: "wide", Queue: int32(queue), MaxCount: w.rounds, MaxBytes: 1 << 20})
	require.NoError(t, err)
	require.Equal(t, w.rounds, page.Count)
	for round := range w.rounds {
		var record message.Record
		page.Records, err = record.Decode(page.Records)
		require.NoError(t, err)
		require.Equal(t, w.body(queue, round), record.Body)
	}
}

// follow copies a leader's log as a follower does.
func follow(tb testing.TB, leader *fsm.Replica, fsys store.FS) *fsm.Replica {
	r := open(tb, fsys, tb.TempDir())
	for index := uint64(1); index <= leader.Applied(); index++ {
		e, err := leader.Log().Entry(index)
		require.NoError(tb, err)
		e.Expected = e.Sum()
		require.NoError(tb, r.Append([]store.Entry{e}))
	}
	_, err := r.Commit(leader.Applied())
	require.NoError(tb, err)
	return r
}

// callCountingFS counts reads, where countingFS counts their bytes.
type callCountingFS struct {
	store.FS
	calls *atomic.Int64
}

type callCountingFile struct {
	store.File
	calls *atomic.Int64
}

func (c callCountingFS) OpenFile(path string, flag int) (store.File, error) {
	f, err := c.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return callCountingFile{f, c.calls}, nil
}

func (c callCountingFile) ReadAt(b []byte, offset int64) (int, error) {
	c.calls.Add(1)
	return c.File.ReadAt(b, offset)
}

func TestNeighbouringQueuesShareTheirReads(t *testing.T) {
	w := wideLog{queues: 200, rounds: 20, bodySize: 50}
	var calls atomic.Int64
	r := w.reopened(t, callCountingFS{faultfs.New(), &calls}, t.TempDir())
	calls.Store(0)
	for queue := range w.queues {
		w.requireQueue(t, r, queue)
	}
	require.Less(t, int(calls.Load()), w.queues*w.rounds/5)
}

func TestASharedReadServesNoDamageAndHidesNoRepair(t *testing.T) {
	w, dir := wideLog{queues: 200, rounds: 3, bodySize: 50}, t.TempDir()
	r := w.reopened(t, faultfs.New(), dir)
	path := filepath.Join(dir, store.LogFile{Kind: store.KindSegment, First: 1}.Name())
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(whole, w.body(7, 0), w.body(8, 0), 1), 0o600))

	w.requireQueue(t, r, 6)
	_, err = r.Read(nil, fsm.Query{Topic: "wide", Queue: 7, MaxCount: w.rounds, MaxBytes: 1 << 20})
	require.ErrorAs(t, err, new(*store.DamageError))
	require.NoError(t, os.WriteFile(path, whole, 0o600))
	w.requireQueue(t, r, 7)
}

// drain reads every queue to its end, 32 messages at a time, with some consumers at once.
func (w wideLog) drain(b *testing.B, r *fsm.Replica, consumers int) {
	var wg sync.WaitGroup
	for consumer := range consumers {
		wg.Go(func() {
			var page fsm.Page
			var err error
			for offset := 0; offset < w.rounds; offset += 32 {
				for queue := consumer * w.queues / consumers; queue < (consumer+1)*w.queues/consumers; queue++ {
					query := fsm.Query{Topic: "wide", Queue: int32(queue), Offset: int64(offset), MaxCount: 32, MaxBytes: 1 << 20}
					if page, err = r.Read(page.Records[:0], query); err != nil || page.Count != min(32, w.rounds-offset) {
						b.Errorf("queue %d gave %d messages: %v", queue, page.Count, err)
					}
				}
			}
		})
	}
	wg.Wait()
}

// BenchmarkPullEachQueue reads 20 small messages from each queue. The larger log does not fit in the store's memory.
func BenchmarkPullEachQueue(b *testing.B) {
	for _, queues := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(queues, "-queues"), func(b *testing.B) {
			w := wideLog{queues: queues, rounds: 20, bodySize: 120}
			r := w.lead(b, store.OS{}, b.TempDir())
			defer r.Close()
			for b.Loop() {
				w.drain(b, r, 1)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*queues), "µs/pull")
		})
	}
}

// BenchmarkNewLeader reads the last 128,000 messages of 1 KiB: from the replica that led, and from one that followed.
func BenchmarkNewLeader(b *testing.B) {
	for _, queues := range []int{8, 256} {
		b.Run(fmt.Sprint(queues, "-queues"), func(b *testing.B) {
			w := wideLog{queues: queues, rounds: 128_000 / queues, bodySize: 1 << 10}
			leader := w.lead(b, store.OS{}, b.TempDir())
			defer leader.Close()
			timed := func(r *fsm.Replica) float64 {
				start := time.Now()
				w.drain(b, r, 8)
				return float64(time.Since(start).Milliseconds())
			}
			var old, fresh float64
			for b.Loop() {
				follower := follow(b, leader, store.OS{})
				old, fresh = old+timed(leader), fresh+timed(follower)
				require.NoError(b, follower.Close())
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(old/float64(b.N), "old-leader-ms")
			b.ReportMetric(fresh/float64(b.N), "new-leader-ms")
		})
	}
}
