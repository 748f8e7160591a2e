package remotingfront

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	maxProducerID = 64
	// commandRoom is more than a command needs beside its record.
	commandRoom = 64
)

// sending is a send that waits for its commit.
type sending struct {
	responder relay.Responder
	leader    *leader
	host      netip.AddrPort
	topic     string
	queue     int32
	count     int
	size      int
	plan      storePlan
	uniqueKey string
	// held is what it has of the room for batches.
	held int64
}

func (s *session) send(request *remoting.Command, responder relay.Responder) error {
	names := sendNamesOf(request.Code)
	record, err := s.parseRecord(request, names)
	if err != nil {
		return err
	}
	if isRetryTopic(record.Topic) {
		if err := s.divertIfExhausted(request, names, &record); err != nil {
			return err
		}
	}
	asked := record.QueueID
	prefix, err := s.chooseQueue(request, names, &record)
	if err != nil {
		return err
	}
	w := &sending{responder: responder, leader: s.leader, host: s.caller.Host(), topic: record.Topic, queue: record.QueueID}
	producer, sequence, err := sequenceOf(request)
	if err != nil {
		return err
	}
	var batch batch
	var size int
	if request.Code == remoting.SendBatchMessage || request.Fields.Get(names.batch) == "true" {
		batch, err = s.splitBatch(&record)
		size, w.held = batch.size, batch.held
	} else {
		err = s.prepare(request.Fields.Get(names.group), &record, w)
		size = record.Size()
	}
	if err != nil {
		return err
	}
	w.count, w.size = max(len(batch.records), 1), size
	if producer != "" {
		if asked >= 0 && asked != record.QueueID { // its numbers rise only within the queue that it chose
			producer = fmt.Sprint(producer, " for queue ", asked)
		}
		prefix = prefix.Sequence(s.who.Load().Own(producer), sequence, w.count)
	}
	s.lead.Submit(laneOf(w.topic, w.queue), len(prefix)+size+w.count*commandRoom, func(c fsm.Commands) fsm.Commands {
		c = append(c, prefix...)
		switch {
		case batch.records != nil:
			for i := range batch.records {
				c = c.Append(&batch.records[i])
			}
			return c
		case w.plan.Half:
			return c.Half(&record)
		}
		return enqueueAt(c, &record, w.plan.Due)
	}, w)
	return nil
}

// sequenceOf returns the producer's ID and its number for a send, if it has one.
func sequenceOf(request *remoting.Command) (producer string, sequence int64, err error) {
	if producer = request.Fields.Get("producerId"); producer == "" {
		return "", 0, nil
	}
	header := request.Reader()
	sequence = header.Int64("sequence")
	if header.Err != nil || len(producer) > maxProducerID || !message.IsText(producer) {
		return "", 0, message.Errorf(message.Invalid, "producerId must be text of at most %d bytes, with an integer sequence", maxProducerID)
	}
	if strings.ContainsAny(producer, "<>&") { // each would take six bytes in every checkpoint
		producer = fmt.Sprintf("%x", sha256.Sum256([]byte(producer)))
	}
	return producer, sequence, nil
}

// laneOf may give two queues one lane, which costs only speed.
func laneOf(topic string, queue int32) raftlog.Lane {
	return topics.Lane(topic, queue)
}

// enqueueAt adds a record that is due at a time, or at once if that is zero.
func enqueueAt(c fsm.Commands, record *message.Record, due int64) fsm.Commands {
	if due > 0 {
		return c.Timer(record, due)
	}
	return c.Append(record)
}

// prepare makes a single record ready to be stored.
func (s *session) prepare(group string, record *message.Record, w *sending) (err error) {
	if err := s.room.checkBody(record); err != nil {
		return err
	}
	if w.plan, err = s.subjects.Timers.PlanOf(record.Properties); err != nil {
		return err
	}
	// A consumer's own copy of a committed message, sent for a retry, still has the mark.
	if _, isCopy := groupOfCopies(record.Topic); isCopy && record.Properties.Get(message.PropertyProducerGroup) != group {
		w.plan.Half = false
	}
	if w.plan != (storePlan{}) {
		w.uniqueKey = record.Properties.Get(message.PropertyUniqueKey)
		if err := s.subjects.Pending.CheckRoom(record.Topic); err != nil {
			return err
		}
	}
	if w.plan.Half {
		err = s.prepareHalf(group, record)
	} else if w.plan.Due > 0 {
		record.Properties = record.Properties.Without(message.PropertyDelayLevel)
	}
	if err == nil {
		record.Properties, err = s.finishProperties(record.Properties)
	}
	return err
}

// chooseQueue checks the record's topic and queue, and picks a queue if the
// sender left that open. It returns the command that creates the topic, if needed.
func (s *session) chooseQueue(request *remoting.Command, names *sendNames, record *message.Record) (create fsm.Commands, err error) {
	config, exists := s.topic(record.Topic)
	if !exists {
		if config, err = s.topicToCreate(request, names, record.Topic); err != nil {
			return nil, err
		}
		create = create.Change(fsm.PutTopic{Config: config, IfAbsent: true})
	}
	if config.Perm&message.PermWrite == 0 || config.WriteQueues == 0 || message.IsClosedTopic(record.Topic) {
		return nil, message.Errorf(message.Forbidden, "topic %s does not take messages", record.Topic)
	}
	if record.QueueID < 0 {
		record.QueueID = rand.Int32N(config.WriteQueues)
	}
	if record.QueueID >= max(config.ReadQueues, config.WriteQueues) {
		record.QueueID, err = s.queueInsteadOf(&config, record.QueueID)
	}
	return create, err
}

// queueInsteadOf returns the queue for a send to one that the topic's settings do not have.
// Producers learn of lower counts only with their next route, up to 30 s later.
func (b *Broker) queueInsteadOf(config *fsm.TopicSettings, id int32) (int32, error) {
	existed, draining := false, false
	b.replica.View(func(s *fsm.State) {
		if q := s.Queue(config.Name, id); q != nil {
			existed, draining = true, q.Min < q.Max
		}
	})
	switch {
	case draining: // it is still read, and the message must not overtake those in it
		return id, nil
	case existed, isRetryTopic(config.Name): // a retry must not be lost to a guess about its topic's route
		return id % config.WriteQueues, nil
	}
	return id, message.Errorf(message.Invalid, "topic %s has %d queues, so no queue %d", config.Name, max(config.ReadQueues, config.WriteQueues), id)
}

func (w *sending) Done(results []fsm.Result, err error) {
	w.leader.room.releaseBatch(w.held)
	if err != nil {
		relay.Respond(w.responder, nil, err)
		return
	}
	results = results[len(results)-w.count:]
	if err := refusal(results[0], w.topic, w.queue); err != nil {
		relay.Respond(w.responder, nil, err)
		return
	}
	if results[0].Outcome == fsm.Done {
		kind := traffic.Normal
		if w.plan.Half {
			kind = traffic.Transaction
		} else if w.plan.Due > 0 {
			kind = traffic.Delayed
		}
		w.leader.core.Traffic.Stored(w.topic, kind, w.count, w.size)
	}
	reply := storedReply(w.host, w.queue, results)
	switch handle := (fsm.Handle{Due: w.plan.Due, Position: results[0].Position}); {
	case w.plan.Half:
		reply.Fields = append(reply.Fields, remoting.Text("transactionId", w.uniqueKey))
	case w.plan.Due > 0:
		w.leader.subjects.Timers.Wake()
		if w.plan.Recallable {
			reply.Fields = append(reply.Fields, remoting.Text("recallHandle", w.leader.recallHandle(w.topic, handle, w.uniqueKey)))
		}
	}
	w.responder.Reply(reply)
}

func storedReply(host netip.AddrPort, queue int32, results []fsm.Result) *remoting.Command {
	ids := make([]byte, 0, 64)
	for _, result := range results {
		ids = append(message.AppendMessageID(ids, host, result.Position), ',')
	}
	return remoting.OK(
		remoting.Text("msgId", string(ids[:len(ids)-1])),
		remoting.Number("queueId", queue),
		remoting.Number("queueOffset", results[0].Offset),
		remoting.Text(message.PropertyRegion, region),
		remoting.Text(message.PropertyTraceOn, "true"),
	)
}

// refusal returns why Commit did not store a record, if it did not.
func refusal(result fsm.Result, topic string, queue int32) error {
	switch result.Outcome {
	case fsm.NoQueue:
		return message.Errorf(message.NoTopic, "topic %s has no queue %d", topic, queue)
	case fsm.NoRoom:
		return pending.NoRoom(topic)
	case fsm.Stale:
		return illegal("this producer has already sent a higher sequence number to the queue")
	}
	return nil
}
