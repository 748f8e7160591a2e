package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/inspect"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// patience bounds the retries of one request to the cluster, and deadline a whole call.
	patience = 4 * time.Second
	deadline = time.Minute
	// maxRequest is room for a message of the largest size in JSON.
	maxRequest = 8 << 20
	// shownDeadLetters bounds a list of dead letters, and shownPending one of each kind of pending message.
	shownDeadLetters = 50
	shownPending     = 100
)

type api struct{ Options }

// call is one request, with a client that lasts no longer: one that stayed
// connected would keep a stopping node waiting.
type call struct {
	*http.Request
	ctx context.Context
	mq  *client.Client
}

func (a api) route(mux *http.ServeMux) {
	mux.Handle("GET /", http.NotFoundHandler())
	mux.HandleFunc("GET /api/node", func(w http.ResponseWriter, r *http.Request) {
		respond(w, struct {
			remoting.NodeStatus
			ReadOnly bool   `json:"readOnly"`
			Account  string `json:"account,omitempty"`
		}{a.Status(), a.Mode != On, accountOf(r).AccessKey}, nil)
	})
	mux.Handle("GET /api/members", serve(a, func(c call) ([]client.Member, error) { return c.mq.Members(c.ctx, a.Status().BrokerName) }))
	mux.Handle("GET /api/overview", serve(a, func(c call) (client.Overview, error) { return c.mq.Overview(c.ctx, a.Status().BrokerName) }))
	mux.Handle("GET /api/queues", serve(a, func(c call) ([]client.QueueInfo, error) { return c.mq.TopicQueues(c.ctx, c.param("topic")) }))
	mux.Handle("GET /api/groups", serve(a, func(c call) ([]client.GroupSummary, error) { return c.mq.Groups(c.ctx) }))
	mux.Handle("GET /api/group", serve(a, func(c call) ([]client.GroupDetail, error) { return c.mq.Group(c.ctx, c.param("group")) }))
	mux.Handle("GET /api/pending", serve(a, func(c call) ([]client.PendingList, error) { return c.mq.Pending(c.ctx, shownPending) }))
	mux.Handle("GET /api/messages", serve(a, messages))
	mux.Handle("GET /api/dead-letters", serve(a, deadLetters))
	mux.Handle("GET /api/reset", serve(a, planReset))
	mux.Handle("POST /api/reset", serve(a, reset))
	mux.Handle("POST /api/redrive", serve(a, redrive))
	mux.Handle("POST /api/send", serve(a, send))
}

func serve[T any](a api, answer func(call) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), deadline)
		defer cancel()
		r.Body = http.MaxBytesReader(w, r.Body, maxRequest)
		var value T
		account := accountOf(r)
		mq, err := client.Connect(ctx, a.Namesrv, client.WithTimeout(patience), client.WithDialer(a.Dial),
			client.WithCredentials(account.AccessKey, string(account.SecretKey)))
		if err == nil {
			value, err = answer(call{r, ctx, mq})
			mq.Close()
		}
		respond(w, value, err)
	}
}

func respond[T any](w http.ResponseWriter, value T, err error) {
	body, encodeErr := json.Marshal(value)
	switch err = cmp.Or(err, encodeErr); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(body) // the browser may have moved on
	case errors.Is(err, client.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	case errors.Is(err, client.ErrTopicNotFound), errors.Is(err, client.ErrGroupNotFound), errors.Is(err, client.ErrMessageNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, client.ErrPermission):
		http.Error(w, err.Error(), http.StatusForbidden)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (c call) param(name string) string { return strings.TrimSpace(c.URL.Query().Get(name)) }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", client.ErrInvalid, fmt.Sprintf(format, args...))
}

// decode insists on JSON, which a form on another site cannot send even from an old browser.
func decode[T any](c call) (body T, err error) {
	if !strings.HasPrefix(c.Header.Get("Content-Type"), "application/json") {
		return body, invalid("the content type must be application/json")
	}
	if err := json.NewDecoder(c.Body).Decode(&body); err != nil {
		return body, invalid("%v", err)
	}
	return body, nil
}

func messages(c call) ([]inspect.Story, error) {
	q, value := inspect.Query{Topic: c.param("topic")}, c.param("value")
	switch by := c.param("by"); {
	case value == "":
		return nil, invalid("there is nothing to search for")
	case by == "id":
		q.ID = value
	case by == "key":
		q.Key = value
	default:
		if _, err := fmt.Sscanf(value+"\n", "%d@%d\n", &q.QueueID, &q.Offset); err != nil {
			return nil, invalid("%q is not queue@offset, such as 3@1042", value)
		}
	}
	return inspect.Find(c.ctx, c.mq, q)
}

func deadLetters(c call) ([]inspect.Message, error) {
	letters, err := c.mq.DeadLetters(c.ctx, c.param("group"), shownDeadLetters)
	return inspect.Views(letters), err
}

func planReset(c call) ([]client.Move, error) {
	to, ok := inspect.ParsePosition(c.param("to"), time.Now().UTC())
	if !ok {
		return nil, invalid("the new place must be %s", inspect.PositionForms)
	}
	queue, err := strconv.Atoi(cmp.Or(c.param("queue"), strconv.Itoa(client.AllQueues)))
	if err != nil {
		return nil, invalid("the queue must be a number, or empty for all")
	}
	return c.mq.PlanReset(c.ctx, c.param("group"), c.param("topic"), queue, to)
}

func reset(c call) (int, error) {
	moves, err := decode[[]client.Move](c)
	if err != nil {
		return 0, err
	}
	return len(moves), c.mq.Reset(c.ctx, c.param("group"), moves)
}

func redrive(c call) (int64, error) {
	count, err := decode[int64](c)
	if err != nil {
		return 0, err
	}
	return c.mq.Redrive(c.ctx, c.param("group"), count)
}

func send(c call) (receipt client.Receipt, err error) {
	m, err := decode[struct{ Topic, Tag, Keys, Body string }](c)
	if err != nil {
		return receipt, err
	}
	if _, err := c.mq.Topic(c.ctx, m.Topic); err != nil { // a mistyped name must not create a topic
		return receipt, err
	}
	producer, err := c.mq.NewProducer(c.ctx)
	if err != nil {
		return receipt, err
	}
	return producer.Send(c.ctx, client.Message{Topic: m.Topic, Tag: m.Tag, Keys: strings.Fields(m.Keys), Body: []byte(m.Body)})
}
