package inspect

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/client"
)

// PositionForms says what ParsePosition takes.
const PositionForms = "earliest, latest, now, an offset, an age such as 10m or 1d, epoch milliseconds, or a time such as 2026-01-31T08:00:00Z"

// A whole number of this many digits is a time in epoch ms, from 2001 to 2286. No queue gets so long.
const epochMillisDigits = 13

var (
	digitsForm = regexp.MustCompile(`^\d+$`)
	daysForm   = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(\d.*)?$`)
	// mqadmin writes # before the hour, and a colon before the milliseconds.
	timeForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt #](\d\d?:\d\d)(?::(\d\d)(?:[.,](\d+)|:(\d{3}))?)?)? ?([Zz]|[+-]\d\d(?::?\d\d)?)?$`)
)

// ParsePosition reads a place in a queue. A time without a zone is in that of now.
func ParsePosition(text string, now time.Time) (client.Position, bool) {
	text = strings.TrimSpace(text)
	switch strings.ToLower(text) {
	case "earliest":
		return client.Earliest(), true
	case "latest", "now": // the broker's now, whatever this machine's clock says
		return client.Latest(), true
	}
	if digitsForm.MatchString(text) {
		n, err := strconv.ParseInt(text, 10, 64)
		if len(strconv.FormatInt(n, 10)) == epochMillisDigits {
			return client.AtTime(time.UnixMilli(n)), true
		}
		return client.AtOffset(n), err == nil
	}
	if age, ok := ParseDuration(strings.TrimPrefix(text, "-")); ok {
		return client.AtTime(now.Add(-age)), true
	}
	t, ok := parseTime(text, now.Location())
	return client.AtTime(t), ok
}

// ParseDuration reads a length of time such as 90s, 2h30m or 1d12h.
func ParseDuration(text string) (time.Duration, bool) {
	days := 0.0
	if parts := daysForm.FindStringSubmatch(text); parts != nil {
		days, _ = strconv.ParseFloat(parts[1], 64) // too many are infinite, and refused below
		text = cmp.Or(parts[2], "0")
	}
	rest, err := time.ParseDuration(text)
	inDays := days * float64(24*time.Hour)
	if err != nil || strings.ContainsAny(text, "+-") || inDays+float64(rest) >= math.MaxInt64 {
		return 0, false
	}
	return time.Duration(inDays) + rest, true
}

func parseTime(text string, local *time.Location) (time.Time, bool) {
	parts := timeForm.FindStringSubmatch(text)
	if parts == nil {
		return time.Time{}, false
	}
	day, clock, seconds, fraction := parts[1], cmp.Or(parts[2], "00:00"), cmp.Or(parts[3], "00"), cmp.Or(parts[4], parts[5], "0")
	layout, zone := time.DateTime, strings.ToUpper(strings.ReplaceAll(parts[6], ":", ""))
	if len(zone) == len("+08") {
		zone += "00"
	}
	if zone != "" {
		layout += "Z0700"
	}
	t, err := time.ParseInLocation(layout, day+" "+clock+":"+seconds+"."+fraction+zone, local)
	return t, err == nil
}
