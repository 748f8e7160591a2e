package inspect_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
)

func TestParsePosition(t *testing.T) {
	now := time.Date(2027, 1, 5, 12, 0, 0, 0, time.FixedZone("", 3600))
	utc := func(day, hour, ms int) client.Position {
		return client.AtTime(time.Date(2027, 1, day, hour, 0, 0, ms*1e6, time.UTC))
	}
	for text, want := range map[string]client.Position{
		"earliest": client.Earliest(), " LATEST ": client.Latest(), "now": client.Latest(),
		"0": client.AtOffset(0), "1799080000": client.AtOffset(1799080000), "1799080000000000": client.AtOffset(1799080000000000),
		"1799080000000": client.AtTime(time.UnixMilli(1799080000000)),
		"2h":            utc(5, 9, 0), "-2h": utc(5, 9, 0), "1d": utc(4, 11, 0), "1.5d": utc(3, 23, 0), "1d2h": utc(4, 9, 0),
		"2027-01-04": utc(3, 23, 0), "2027-01-04 +0800": utc(3, 16, 0), "2027-01-04 10:00": utc(4, 9, 0), "2027-01-04 9:00:00": utc(4, 8, 0),
		"2027-01-04T10:00:00Z": utc(4, 10, 0), "2027-01-04T10:00:00.25Z": utc(4, 10, 250), "2027-01-04T10:00:00+08:00": utc(4, 2, 0),
		"2027-01-04T10:00:00+0800": utc(4, 2, 0), "2027-01-04 10:00:00 +0800": utc(4, 2, 0), "2027-01-04T10:00-05": utc(4, 15, 0),
		"2027-01-04#10:00:00:000": utc(4, 9, 0), "2027-01-04#10:00:00:007": utc(4, 9, 7),
	} {
		got, ok := inspect.ParsePosition(text, now)
		assert.True(t, ok, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{
		"", "soon", "-1", "+0800", "+2h", "1.5", "d", "1d-2h", "1d5", "999999d", "99999999999999999999",
		"2026-02-30", "2026-02-30#10:00:00:000", "2027-13-01", "2027-01-04 24:30", "2027-01-04T10:00:61Z", "2027-01-04T10:00+2500",
	} {
		_, ok := inspect.ParsePosition(text, now)
		assert.False(t, ok, text)
	}
}
