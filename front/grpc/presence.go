package grpcfront

import (
	"cmp"
	"slices"
	"sync"
	"time"

	v2 "github.com/apache/rocketmq-clients/golang/v5/protocol/v2"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// clientVersion is RocketMQ's number for 5.0.0. The clients' own versions have none.
	clientVersion = 413
	// unpromptedField marks an announcement that a node makes by itself. A frozen client's stream stays open too.
	unpromptedField = "unprompted"
)

// presence is what one client has said of itself on a connection. It never changes: it is replaced.
type presence struct {
	token string
	beat  groups.Heartbeat
	// stream is nil without an open telemetry stream. Only then can a producer be asked
	// about transactions, and so only then does it count as one.
	stream *telemetry
	heard  time.Time
	size   int
}

// presences is the clients of one connection, which may be many behind a proxy. They are
// repeated to each new leader.
type presences struct {
	notes  *admission.Allowance
	expiry time.Duration

	mu   sync.Mutex
	byID map[string]*presence
}

func (p *presence) announcement(replay bool, fields ...remoting.Field) *remoting.Command {
	beat := p.beat
	beat.Replay = beat.Replay || replay
	command := remoting.NewCommand(codeAnnounce, fields...).WithBody(remoting.Marshal(beat))
	command.Token = p.token
	return command
}

// update replaces a client's presence, which may be nil, with what change returns, and returns that.
// If that is nil, nothing changes.
func (ps *presences) update(clientID string, change func(old *presence) *presence) (*presence, error) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	old := ps.byID[clientID]
	next := change(old)
	if next == nil {
		return nil, nil
	}
	next.heard, next.size = time.Now(), admission.NoteMemory+2*len(remoting.Marshal(next.beat))
	growth := next.size
	if old != nil {
		growth -= old.size
	}
	if !ps.notes.Take(growth) {
		ps.expire()
		return nil, message.Errorf(message.Busy, "the node has no memory for more clients and subscriptions of this connection")
	}
	ps.byID[clientID] = next
	return next, nil
}

// amend changes a copy of a client's presence, if it has one and there is memory for the result.
func (ps *presences) amend(clientID string, change func(*presence)) {
	_, _ = ps.update(clientID, func(old *presence) *presence {
		if old == nil {
			return nil
		}
		next := new(*old)
		change(next)
		return next
	})
}

func (ps *presences) get(clientID string) *presence {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.byID[clientID]
}

// forget's caller holds ps.mu, and so does expire's.
func (ps *presences) forget(clientID string) {
	if old := ps.byID[clientID]; old != nil {
		ps.notes.Return(old.size)
		delete(ps.byID, clientID)
	}
}

func (ps *presences) expire() {
	for id, p := range ps.byID {
		if p.stream == nil && time.Since(p.heard) > ps.expiry {
			ps.forget(id)
		}
	}
}

// removeIf forgets a client if its presence matches, and returns that.
func (ps *presences) removeIf(clientID string, matches func(*presence) bool) *presence {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.byID[clientID]
	if p == nil || !matches(p) {
		return nil
	}
	ps.forget(clientID)
	return p
}

func (ps *presences) all() (all []*presence) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expire()
	for _, p := range ps.byID {
		all = append(all, p)
	}
	return all
}

// Replay implements relay.Edge.
func (c *connection) Replay() (replay []*remoting.Command) {
	for _, p := range c.presences.all() {
		replay = append(replay, p.announcement(true))
	}
	return replay
}

// clientID returns the ID that the client gave itself.
func (c *call) clientID() (string, error) {
	id := c.header("x-mq-client-id")
	if id == "" {
		return "", refuse(v2.Code_CLIENT_ID_REQUIRED, "the call has no x-mq-client-id")
	}
	return id, message.CheckClientID(id)
}

// newPresence returns that of a client which is in no group.
func (c *call) newPresence(clientID string) *presence {
	addr := c.conn.addr.String()
	return &presence{token: c.token, beat: groups.Heartbeat{
		Client: fsm.Client{ClientID: clientID, Addr: addr, Language: string(c.language()), Version: clientVersion},
		Port:   addr, // each connection has its own, since these IDs are unique and need no search for duplicates
	}}
}

func (p *presence) consumeAs(kind v2.ClientType, group *v2.Resource, subscriptions []fsm.Subscription) {
	consumeType := fsm.ConsumePassively
	if kind == v2.ClientType_SIMPLE_CONSUMER {
		consumeType = fsm.ConsumeActively
	}
	p.beat.Namespace = group.GetResourceNamespace()
	p.beat.Consumers = []fsm.Consumer{{
		Group: group.GetName(), ConsumeType: consumeType, MessageModel: fsm.Clustering, Subscriptions: subscriptions,
		ConsumeFrom: fsm.ConsumeFromFirst, // for one that starts at the end, the broker may store offsets as it joins
	}}
}

// group returns "" for a producer.
func (p *presence) group() string {
	if len(p.beat.Consumers) == 0 {
		return ""
	}
	return p.beat.Consumers[0].Group
}

// heartbeat keeps a consumer in its group. A producer's says nothing that its stream does not.
func (c *call) heartbeat(body []byte) error {
	request, err := decode[v2.HeartbeatRequest](body)
	if err != nil {
		return err
	}
	clientID, err := c.clientID()
	if err != nil {
		return err
	}
	if request.Group.GetName() == "" || request.ClientType == v2.ClientType_PRODUCER {
		return c.write(&v2.HeartbeatResponse{Status: ok})
	}
	p, err := c.conn.presences.update(clientID, func(old *presence) *presence {
		if old != nil && old.group() == request.Group.Name && old.token == c.token {
			return new(*old)
		}
		// Go and Python repeat their settings only minutes after they have changed nodes.
		// As a replay, this leaves the subscriptions that the log has.
		p := c.newPresence(clientID)
		p.consumeAs(request.ClientType, request.Group, nil)
		p.beat.Replay = true
		return p
	})
	if err != nil {
		return err
	}
	c.endTurn()
	if _, err := c.conn.ask(p.announcement(false)); err != nil {
		return err
	}
	return c.write(&v2.HeartbeatResponse{Status: ok})
}

func (s *session) announce(who access.Principal, request *remoting.Command) ([]byte, error) {
	var beat groups.Heartbeat
	if err := remoting.Unmarshal(request.Body, &beat); err != nil {
		return nil, err
	}
	if err := s.subjects.Groups.Heartbeat(s.conn, who, beat); err != nil || len(beat.Consumers) == 0 {
		return remoting.Marshal(fsm.GroupSettings{}), err
	}
	group := beat.Consumers[0].Group
	if request.Fields.Get(unpromptedField) == "" {
		s.consumer.Heard(who, group, beat.Client.ClientID)
	}
	return remoting.Marshal(s.subjects.Groups.Settings(group)), nil
}

func (c *call) terminate(body []byte) error {
	request, err := decode[v2.NotifyClientTerminationRequest](body)
	if err != nil {
		return err
	}
	clientID, err := c.clientID()
	if err != nil {
		return err
	}
	var departures []groups.Departure
	if p := c.conn.presences.removeIf(clientID, func(p *presence) bool { return p.token == c.token }); p != nil {
		departures = p.producerDepartures()
	}
	if group := request.Group.GetName(); group != "" {
		departures = append(departures, groups.Departure{ClientID: clientID, ConsumerGroup: group})
	}
	c.endTurn()
	if err := c.leave(departures); err != nil {
		return err
	}
	return c.write(&v2.NotifyClientTerminationResponse{Status: ok})
}

func (p *presence) producerDepartures() (departures []groups.Departure) {
	for _, group := range p.beat.ProducerGroups {
		departures = append(departures, groups.Departure{ClientID: p.beat.Client.ClientID, ProducerGroup: group})
	}
	return departures
}

func (c *call) leave(departures []groups.Departure) (err error) {
	if len(departures) > 0 {
		_, err = c.conn.ask(c.command(codeLeave, remoting.Marshal(departures)))
	}
	return err
}

func (s *session) leave(who access.Principal, request *remoting.Command) ([]byte, error) {
	var departures []groups.Departure
	err := remoting.Unmarshal(request.Body, &departures)
	for _, d := range departures {
		err = cmp.Or(err, s.subjects.Groups.Leave(s.conn, who, d))
		if err == nil && d.ConsumerGroup != "" {
			err = s.subjects.Popping.Release(who, d.ConsumerGroup, d.ClientID)
		}
	}
	return nil, err
}

// noteTransaction makes a producer one of a topic's, which its settings need not have listed.
func (c *call) noteTransaction(topic string) {
	presences, group := &c.conn.presences, producerGroup(topic)
	clientID := c.header("x-mq-client-id")
	p := presences.get(clientID)
	if p == nil || p.stream == nil || p.token != c.token || slices.Contains(p.beat.ProducerGroups, group) {
		return
	}
	presences.amend(clientID, func(p *presence) { p.beat.ProducerGroups = append(slices.Clip(p.beat.ProducerGroups), group) })
	wake(p.stream.changed)
}
