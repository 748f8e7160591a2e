package bench

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Send measures acknowledged sends. Latency is a request's round trip.
func Send(ctx context.Context, c *client.Client, o Options) (Result, error) {
	targets, err := prepare(ctx, c, o)
	if err != nil {
		return Result{}, err
	}
	return measure(ctx, o, nil, func(ctx context.Context, r *run) error { return r.startSenders(ctx, targets, true) })
}

// SendTo is Send to a server that has no name server. It takes the topic and its queues for granted.
func SendTo(ctx context.Context, addr string, o Options) (Result, error) {
	t := target{addr: addr, queues: make([]client.QueueInfo, o.Queues)}
	for i := range t.queues {
		t.queues[i].QueueID = int32(i)
	}
	return measure(ctx, o, nil, func(ctx context.Context, r *run) error { return r.startSenders(ctx, []target{t}, true) })
}

// prepare creates the topic if there is none.
func prepare(ctx context.Context, c *client.Client, o Options) ([]target, error) {
	if err := c.CreateTopic(ctx, o.Topic, client.TopicSettings{Queues: o.Queues}); err != nil && !errors.Is(err, client.ErrTopicExists) {
		return nil, err
	}
	return findTargets(ctx, c, o)
}

// sender keeps one request in flight.
type sender struct {
	*run
	line       *line
	counts     bool
	queueIDs   []int32
	header     remoting.SendHeader
	turn       int
	request    *remoting.Command
	body       []byte
	properties []byte
	atKey      int // in properties; 0 for none
	serial     uint64
	sentAt     time.Duration
	onReply    func(*remoting.Command, error)
}

// atSerial is where a sender's properties hold the number of its message.
const atSerial = len(message.PropertyUniqueKey) + 1 + 16

func (r *run) startSenders(ctx context.Context, targets []target, counts bool) error {
	lines := make([][]*line, len(targets))
	for i, t := range targets {
		var err error
		if lines[i], err = r.dial(ctx, t); err != nil {
			return err
		}
	}
	if r.Rate > 0 {
		r.startPaced(targets, lines)
		return nil
	}
	for i := range r.InFlight {
		at, slot := i%len(targets), i/len(targets)
		s := newSender(r, targets[at])
		s.line, s.turn, s.counts = lines[at][slot%r.Connections], slot/r.Connections+slot%r.Connections, counts
		s.turn += slot * (len(s.queueIDs) / r.InFlight) // spread over many queues from the start
		s.send(r.now())
	}
	return nil
}

func newSender(r *run, t target) *sender {
	s := &sender{run: r, body: make([]byte, r.Size)}
	s.onReply = s.acknowledged
	rand.Read(s.body)
	for _, q := range t.queues {
		s.queueIDs = append(s.queueIDs, q.QueueID)
	}
	var id [16]byte
	rand.Read(id[:8])
	s.properties = []byte(message.Properties("").With(message.PropertyUniqueKey, strings.ToUpper(hex.EncodeToString(id[:]))).
		With("WAIT", "true").With(message.PropertyTags, "bench"))
	if r.Keys {
		key := hex.EncodeToString(id[:])
		s.properties = []byte(message.Properties(s.properties).With(message.PropertyKeys, key))
		s.atKey = strings.LastIndex(string(s.properties), key)
	}
	code := remoting.SendMessageV2
	if r.Batch > 1 {
		code = remoting.SendBatchMessage
	}
	// The header of the Java client.
	s.header = remoting.SendHeader{
		Group: "keelmq_bench", Topic: r.Topic, Template: message.TemplateTopic, TemplateQueues: 4,
		Properties: message.Properties("").With("WAIT", "true"), BrokerName: t.queues[0].BrokerName,
	}
	s.request = s.header.Command(code)
	return s
}

// nextProperties gives each message its own ID, as clients do.
func (s *sender) nextProperties() string {
	s.serial++
	for i := range 16 {
		s.properties[atSerial+i] = "0123456789ABCDEF"[s.serial>>(60-4*i)&0xF]
	}
	if s.atKey > 0 {
		copy(s.properties[s.atKey+16:], s.properties[atSerial:atSerial+16])
	}
	return string(s.properties)
}

func (s *sender) send(now time.Duration) {
	s.sentAt = now
	s.turn++
	s.header.Queue, s.header.BornTime = s.queueIDs[s.turn%len(s.queueIDs)], s.epoch.UnixMilli()+now.Milliseconds()
	if len(s.body) >= StampSize {
		binary.BigEndian.PutUint64(s.body, uint64(s.epoch.UnixNano()))
		binary.BigEndian.PutUint64(s.body[8:], uint64(now))
	}
	if s.Batch == 1 {
		s.header.Properties, s.request.Body = message.Properties(s.nextProperties()), s.body
	} else {
		s.request.Body = s.request.Body[:0]
		for range s.Batch {
			item := message.BatchItem{Body: s.body, Properties: message.Properties(s.nextProperties())}
			s.request.Body = item.Append(s.request.Body)
		}
	}
	s.request.Fields = s.header.AppendFields(s.request.Fields[:0], s.request.Code)
	s.issue(s.line, s.request, s.onReply)
}

func (s *sender) acknowledged(reply *remoting.Command, err error) {
	if err != nil {
		return
	}
	now := s.now()
	if reply.Code != remoting.Success {
		s.line.refused(reply)
	} else if s.counts && s.measuring.Load() {
		s.line.observe(now - s.sentAt)
		s.line.messages += int64(s.Batch)
		s.line.bytes += int64(s.Batch * s.Size)
	}
	if s.Acknowledged != nil && reply.Code == remoting.Success {
		s.Acknowledged.Add(int64(s.Batch))
	}
	if s.Rate == 0 {
		s.send(now)
	}
}
