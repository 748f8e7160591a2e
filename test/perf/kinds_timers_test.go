package perf

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const million = 1_000_000

// warmUp brings the nodes to their working size with plain messages, and returns a
// time by which a million more should have been sent.
func (r *kindsRig) warmUp() time.Time {
	start := time.Now()
	r.sendAll(r.topic("plain"), million/4, kindsUniqueKey)
	return time.Now().Add(8*time.Since(start) + 2*time.Second).Truncate(time.Millisecond)
}

func kindsTimer(i int64, due time.Time) message.Properties {
	return kindsUniqueKey(i).With(message.PropertyTimerDeliverMs, strconv.FormatInt(due.UnixMilli(), 10))
}

// BenchmarkKindsTimersSpread sends a million timers in scattered order, due at
// 10,000 a second. It reports the largest growth of a node's resident memory, and
// how late a consumer gets the first 50,000.
func BenchmarkKindsTimersSpread(b *testing.B) {
	r := kindsStart(b, 3)
	topic, first := r.topic("timers"), r.warmUp()
	before := r.residentMiB()
	r.sendAll(topic, million, func(i int64) message.Properties {
		const scatter = 618_033 // shares no factor with a million
		return kindsTimer(i, first.Add(time.Duration(i*scatter%million)*100*time.Microsecond))
	})
	require.Positive(b, time.Until(first), "sending took too long")
	var growth float64
	for i, after := range r.residentMiB() {
		growth = max(growth, after-before[i])
	}
	b.ReportMetric(growth, "MiB-more-resident")

	var late []time.Duration
	for len(late) < 50_000 {
		records, _ := r.pull(topic, int64(len(late)), remoting.ExpressionTag, "*")
		now := time.Now()
		for _, record := range records {
			due, err := strconv.ParseInt(record.Properties.Get(message.PropertyTimerDeliverMs), 10, 64)
			if err != nil || now.UnixMilli() < due {
				b.Fatalf("a timer for %d came at %d (%v)", due, now.UnixMilli(), err)
			}
			late = append(late, now.Sub(time.UnixMilli(due)))
		}
	}
	r.reportTimes("late", late)
}

// BenchmarkKindsTimersAtOnce has a million timers fall due in one millisecond, and
// times one send after another until all are in their queue. An election fails it.
func BenchmarkKindsTimersAtOnce(b *testing.B) {
	r := kindsStart(b, 3)
	topic, due := r.topic("timers"), r.warmUp()
	r.sendAll(topic, million, func(i int64) message.Properties { return kindsTimer(i, due) })
	require.Positive(b, time.Until(due), "sending took too long")
	term := r.term()
	time.Sleep(time.Until(due))

	var sends []time.Duration
	for r.length(topic) < million {
		for range 10 {
			start := time.Now()
			reply, err := r.conn.Call(b.Context(), kindsSend("plain", 0, "", []byte("probe")))
			require.NoError(b, err)
			require.NoError(b, reply.Err())
			sends = append(sends, time.Since(start))
		}
	}
	b.ReportMetric(time.Since(due).Seconds(), "s-to-enqueue")
	r.reportTimes("send", sends)
	require.Equal(b, term, r.term(), "there was an election")
	require.EqualValues(b, million, r.length(topic))
}

// BenchmarkKindsSendRates compares rates of 1 KiB messages on three nodes, in turns
// so that drift meets all alike. A transaction counts once it is committed.
func BenchmarkKindsSendRates(b *testing.B) {
	const turns, turn = 3, 1500 * time.Millisecond
	r, body := kindsStart(b, 3), make([]byte, 1024)
	commit := func(conn *remoting.Conn, reply *remoting.Command) {
		_, position, err := message.ParseMessageID(reply.Fields.Get("msgId"))
		if err == nil {
			err = conn.Notify(remoting.NewCommand(remoting.EndTransaction, remoting.Text("producerGroup", kindsGroup),
				remoting.Number("commitLogOffset", position), remoting.Number("commitOrRollback", message.SysCommit)))
		}
		if err != nil {
			b.Error(err)
		}
	}
	kinds := []struct {
		name       string
		sysFlag    int
		properties message.Properties
		then       func(*remoting.Conn, *remoting.Command)
		count      int64
		took       time.Duration
	}{
		{name: "plain"},
		{name: "delayed", properties: "DELAY\x0118\x02"},
		{name: "transactional", sysFlag: message.SysPrepared, properties: "TRAN_MSG\x01true\x02PGROUP\x01" + kindsGroup + "\x02", then: commit},
	}
	r.warmUp()
	for i := range turns * len(kinds) {
		k := &kinds[i%len(kinds)]
		topic, start := r.topic(k.name+"-rate"), time.Now()
		k.count += r.load(kindsInFlight, func(i int64) *remoting.Command {
			if time.Since(start) > turn {
				return nil
			}
			return kindsSend(topic, k.sysFlag, kindsUniqueKey(i)+k.properties, body)
		}, k.then)
		for k.then != nil && r.length(topic) < k.count {
			require.Less(b, time.Since(start), time.Minute, "commits are missing")
		}
		k.took += time.Since(start)
	}
	plain := float64(kinds[0].count) / kinds[0].took.Seconds()
	b.ReportMetric(plain, "plain-msg/s")
	for _, k := range kinds[1:] {
		b.ReportMetric(100*float64(k.count)/k.took.Seconds()/plain, k.name+"-%")
	}
}
