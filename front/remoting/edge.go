package remotingfront

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/housekeeping"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/remoting"
)

// edge remembers what a connection has told the leader about itself, so that a
// new leader knows it at once and not only after the next heartbeat.
type edge struct {
	front *Front
	conn  relay.Endpoint

	mu    sync.Mutex
	known map[housekeeping.Client]announcement
	notes *admission.Allowance // is charged for all that is known
	// clientID is that of the last heartbeat.
	clientID string

	cpp cppOffsets
}

type announcement struct {
	size      int
	at        time.Time
	token     string
	namespace string
	language  remoting.Language
	version   int32
	consumer  remoting.ConsumerData
}

// Edge implements relay.Service.
func (f *Front) Edge(conn relay.Endpoint) relay.Edge {
	return &edge{front: f, conn: conn, known: map[housekeeping.Client]announcement{}, notes: f.requests.Notes()}
}

func (e *edge) Arrive(request *remoting.Command) *remoting.Command {
	if err := e.front.gate.Admit(request); err != nil {
		if errors.Is(err, acl.ErrWrongKey) && !e.front.Serving() {
			// This replica may not have the account yet, so the client should try another.
			if reactionTo(request, busy) != giveOlderOffset {
				e.conn.HangUp()
			}
			return relay.UnansweredReply(false)
		}
		return remoting.ErrorReply(err)
	}
	h, known := handlers[request.Code]
	if !known {
		return remoting.NotSupported(request.Code)
	}
	if h.arrive != nil {
		if err := h.arrive(e, request); err != nil {
			return remoting.ErrorReply(err)
		}
	}
	if request.Language == remoting.LanguageCPP {
		return e.checkCPPOffsets(request)
	}
	return nil
}

func (e *edge) noteSend(request *remoting.Command) error {
	if request.Language == remoting.LanguageCPP {
		request.Fields.RespellTrue(remoting.SendBatchKey(request.Code))
	}
	if remoting.IsHalfSend(request) {
		group, _ := remoting.SendNames(request)
		e.note(request, housekeeping.Client{Role: housekeeping.Producer, Group: group}, remoting.ConsumerData{})
	}
	return nil
}

func (e *edge) noteHeartbeat(request *remoting.Command) error {
	beat, err := parseHeartbeat(request.Body)
	if err != nil {
		return err
	}
	request.Fields = e.heartbeatFields(request.Fields.Get(namespaceField))
	e.mu.Lock()
	e.clientID = beat.ClientID
	e.mu.Unlock()
	for _, p := range beat.Producers {
		e.note(request, housekeeping.Client{Role: housekeeping.Producer, Group: p.Group, ID: beat.ClientID}, remoting.ConsumerData{})
	}
	for _, c := range beat.Consumers {
		e.note(request, housekeeping.Client{Role: housekeeping.Consumer, Group: c.Group, ID: beat.ClientID}, c)
	}
	return nil
}

// heartbeatFields is all that the leader needs of a heartbeat's header.
func (e *edge) heartbeatFields(namespace string) remoting.Fields {
	return remoting.Fields{remoting.Text(namespaceField, namespace), remoting.Text(portField, e.front.group.Name()+" "+e.conn.Local.String())}
}

func (e *edge) noteFilterServer(request *remoting.Command) error {
	e.note(request, housekeeping.Client{Role: housekeeping.FilterServer, ID: remoting.DecodeFilterServer(request).Addr}, remoting.ConsumerData{})
	return nil
}

func (e *edge) noteUnregister(request *remoting.Command) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	h := remoting.DecodeUnregister(request)
	e.forget(housekeeping.Client{Role: housekeeping.Consumer, Group: h.ConsumerGroup, ID: h.ClientID})
	e.forget(housekeeping.Client{Role: housekeeping.Producer, Group: h.ProducerGroup, ID: h.ClientID})
	e.forget(housekeeping.Client{Role: housekeeping.Producer, Group: h.ProducerGroup})
	return nil
}

func (e *edge) note(request *remoting.Command, key housekeeping.Client, consumer remoting.ConsumerData) {
	e.mu.Lock()
	defer e.mu.Unlock()
	size := admission.NoteMemory + len(request.Fields.Get(namespaceField)) + len(key.Group) + len(key.ID) + sizeOfAnnounced(&consumer)
	// Without room, a new leader hears of it only with the next heartbeat.
	if e.notes.Take(size - e.known[key].size) {
		e.known[key.Clone()] = announcement{
			size: size, at: time.Now(), token: request.Token, namespace: strings.Clone(request.Fields.Get(namespaceField)),
			language: request.Language, version: request.Version, consumer: consumer,
		}
	}
}

func sizeOfAnnounced(c *remoting.ConsumerData) int {
	const subscriptionSize = 128 // with the spare room of its slice
	size := len(c.Group) + len(c.ConsumeType) + len(c.MessageModel) + len(c.ConsumeFrom)
	for _, sub := range c.Subscriptions {
		size += subscriptionSize + len(sub.Topic) + len(sub.Expression) + len(sub.Type)
	}
	return size
}

func (e *edge) forget(key housekeeping.Client) {
	e.notes.Return(e.known[key].size)
	delete(e.known, key)
}

func (e *edge) Replay() (replay []*remoting.Command) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key, a := range e.known {
		if age := time.Since(a.at); age > e.front.opts.ClientExpiry || key.Role == housekeeping.FilterServer && age > housekeeping.FilterServerExpiry {
			e.forget(key)
			continue
		}
		command := remoting.NewCommand(remoting.Heartbeat, append(e.heartbeatFields(a.namespace), remoting.Text(remoting.ReplayField, "true"))...)
		command.Language, command.Version = a.language, a.version
		switch key.Role {
		case housekeeping.Producer:
			command.Body = remoting.Marshal(remoting.HeartbeatData{ClientID: key.ID, Producers: []remoting.ProducerData{{Group: key.Group}}})
		case housekeeping.Consumer:
			command.Body = remoting.Marshal(remoting.HeartbeatData{ClientID: key.ID, Consumers: []remoting.ConsumerData{a.consumer}})
		case housekeeping.FilterServer:
			command = remoting.NewCommand(remoting.RegisterFilterServer, remoting.FilterServerHeader{Addr: key.ID}.Fields()...)
		}
		command.Token = a.token
		replay = append(replay, command)
	}
	return replay
}

func (e *edge) Repeatable(request *remoting.Command) bool {
	return handlers[request.Code].is(repeatable)
}

func (e *edge) client() refusedClient {
	e.mu.Lock()
	defer e.mu.Unlock()
	return refusedClient{e.conn.Client, e.clientID}
}
