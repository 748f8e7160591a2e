// Package inspect holds what the command line and the console show alike.
package inspect

import (
	"context"
	"errors"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/client"
)

// Message is a message's JSON form. It has Body if that is UTF-8, and BodyBase64 otherwise.
type Message struct {
	ID string `json:"id"`
	client.Queue
	Offset     int64             `json:"offset"`
	OffsetID   string            `json:"offsetId"`
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Retries    int               `json:"retries,omitempty"`
	SentAt     time.Time         `json:"sentAt"`
	StoredAt   time.Time         `json:"storedAt"`
	Properties map[string]string `json:"properties"`
	Body       *string           `json:"body,omitempty"`
	BodyBase64 []byte            `json:"bodyBase64,omitempty"`
}

// View returns a message's JSON form.
func View(d *client.Delivery) Message {
	v := Message{
		ID: d.ID, Queue: d.Queue, Offset: d.Offset, OffsetID: d.OffsetID(), Tag: d.Tag, Keys: d.Keys(), Retries: d.Retries,
		SentAt: d.SentAt, StoredAt: d.StoredAt, Properties: maps.Collect(d.Properties()),
	}
	if d.SentAt.Year() < 0 || d.SentAt.Year() > 9999 { // the sender chose it, and JSON has no form for it
		v.SentAt = time.Time{}
	}
	if utf8.Valid(d.Body) {
		v.Body = new(string(d.Body))
	} else {
		v.BodyBase64 = d.Body
	}
	return v
}

// Views returns the JSON forms of messages.
func Views(deliveries []*client.Delivery) []Message {
	views := make([]Message, len(deliveries))
	for i, d := range deliveries {
		views[i] = View(d)
	}
	return views
}

// Story is a message with what has happened to it.
type Story struct {
	Message
	Fates []client.Fate       `json:"groups"`
	Trace []client.TraceEvent `json:"trace"`
}

// Query names messages in a topic: by ID, else by key, else by queue and offset.
type Query struct {
	Topic, ID, Key string
	QueueID        int32
	Offset         int64
}

// Find returns the stories of the messages that a query names, newest first.
// They leave out the fates and the trace if the account may not see them.
func Find(ctx context.Context, mq *client.Client, q Query) (stories []Story, err error) {
	var found []*client.Delivery
	switch {
	case q.ID != "":
		found, err = mq.MessagesByID(ctx, q.Topic, q.ID)
	case q.Key != "":
		found, err = mq.MessagesByKey(ctx, q.Topic, q.Key)
	default:
		found, err = mq.MessagesAt(ctx, q.Topic, q.QueueID, q.Offset)
	}
	if err != nil {
		return nil, err
	}
	for _, d := range found {
		story := Story{Message: View(d)}
		if story.Fates, err = mq.Fates(ctx, d); err != nil && !errors.Is(err, client.ErrPermission) {
			return nil, err
		}
		if story.Trace, err = mq.Trace(ctx, d.ID); err != nil && !errors.Is(err, client.ErrPermission) {
			return nil, err
		}
		stories = append(stories, story)
	}
	return stories, nil
}
