package report

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/keelmq/keelmq/jepsen-like/check"
	"github.com/keelmq/keelmq/jepsen-like/history"
)

func TestRecoveryTimes(t *testing.T) {
	run := Run{History: &history.History{Faults: []history.Fault{{Start: 15, End: 50}, {Start: 200, End: 210}}}}
	for _, end := range []time.Duration{1, 10, 40, 45, 57, 190} {
		run.Ops = append(run.Ops, history.Op{Kind: history.Send, Outcome: history.OK, End: end})
	}
	rows := run.Recoveries()
	require.EqualValues(t, 30, rows[0].Outage)
	require.EqualValues(t, 7, rows[0].Resumed)
	require.Negative(t, rows[1].Resumed)
}

func TestThePageShowsAnomaliesAsText(t *testing.T) {
	const hostile = "<script>alert(1)</script>"
	ops := []history.Op{{Kind: history.Send, Outcome: history.Unknown, End: time.Second, Error: hostile}}
	run := Run{
		History: &history.History{Ops: ops, Exits: []history.Exit{{Cause: hostile}}}, Seed: 7, Nodes: 3,
		Anomalies: []check.Anomaly{{Kind: check.Lost, At: time.Second, Message: hostile, Ops: []*history.Op{&ops[0]}}},
		Path:      filepath.Join(t.TempDir(), "report.html"),
	}
	require.NoError(t, run.Write())
	page, err := os.ReadFile(run.Path)
	require.NoError(t, err)
	require.Contains(t, string(page), "1.00 s: &lt;script&gt;")
	require.NotContains(t, string(page), "<script")
	require.Regexp(t, `^FAIL seed 7: 1 lost;`, run.Verdict())
}
