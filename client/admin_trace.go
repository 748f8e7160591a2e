package client

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/message"
)

// TraceEvent is one step of a message, as a RocketMQ client with tracing on reported it.
type TraceEvent struct {
	Time time.Time `json:"time"`
	// Step is "sent", "received", "handled", "decided" or "recalled".
	Step  string `json:"step"`
	Group string `json:"group,omitempty"`
	// Outcome is "ok", "failed", or a transaction's state.
	Outcome string `json:"outcome,omitempty"`
}

// traceLayouts says where each kind of entry has its fields. Zero is for none.
var traceLayouts = map[string]struct {
	step                     string
	id, time, group, outcome int
}{
	"Pub":            {"sent", 5, 1, 3, 13},
	"SubBefore":      {"received", 5, 1, 3, 0},
	"SubAfter":       {"handled", 2, 7, 8, 4},
	"EndTransaction": {"decided", 5, 1, 3, 11},
	"Recall":         {"recalled", 5, 1, 3, 6},
}

// Trace returns, oldest first, what clients wrote about a message to RocketMQ's default trace topic.
func (c *Client) Trace(ctx context.Context, id string) ([]TraceEvent, error) {
	reports, err := c.MessagesByKey(ctx, message.TraceTopic, id)
	if errors.Is(err, ErrMessageNotFound) || errors.Is(err, ErrTopicNotFound) {
		err = nil
	}
	events := []TraceEvent{}
	for _, report := range slices.Backward(reports) {
		events = append(events, parseTrace(report, id)...)
	}
	slices.SortStableFunc(events, func(a, b TraceEvent) int { return a.Time.Compare(b.Time) })
	return events, err
}

func parseTrace(report *Delivery, id string) (events []TraceEvent) {
	for entry := range strings.SplitSeq(string(report.Body), "\x02") {
		fields := strings.Split(entry, "\x01")
		field := func(i int) string {
			if i == 0 || i >= len(fields) { // older clients write fewer
				return ""
			}
			return fields[i]
		}
		layout, known := traceLayouts[fields[0]]
		if !known || field(layout.id) != id {
			continue
		}
		e := TraceEvent{Time: report.SentAt, Step: layout.step, Group: field(layout.group), Outcome: field(layout.outcome)}
		if ms, err := strconv.ParseInt(field(layout.time), 10, 45); err == nil {
			e.Time = time.UnixMilli(ms)
		}
		if ok, err := strconv.ParseBool(e.Outcome); err == nil {
			e.Outcome = map[bool]string{true: "ok", false: "failed"}[ok]
		}
		events = append(events, e)
	}
	return events
}
