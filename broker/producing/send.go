package producing

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/diskshares"
	"github.com/keelmq/keelmq/broker/groups"
	"github.com/keelmq/keelmq/broker/pending"
	"github.com/keelmq/keelmq/broker/timers"
	"github.com/keelmq/keelmq/broker/topics"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/message"
)

const maxProducerID = 64

// Send is a request to store a message, or a batch of them.
type Send struct {
	// Record is the message as its producer describes it. A negative QueueID lets the broker
	// choose. The body of a Batch is its messages, each a message.BatchItem.
	Record message.Record
	Batch  bool
	// Group is the producer's group, and Namespace is empty if it has none.
	Group, Namespace string
	// A topic that does not exist is made from Template, with at most TemplateQueues queues.
	Template       string
	TemplateQueues int32
	// RetryLimit is for a consumer's own send to a retry topic. Unless negative, it overrides the group's.
	RetryLimit int32
	// Producer, if set, numbers its sends to each queue with a rising Sequence, so that
	// one that is repeated is stored once.
	Producer string
	Sequence int64
	// Age, if positive, says that an attempt made so long ago may have stored it.
	Age time.Duration
}

// Receipt says where a send's messages were stored.
type Receipt struct {
	Topic string
	Queue int32
	// Results has one for each message. It is valid only until Sent returns.
	Results []fsm.Result
	// Plan says whether the message is pending. If it is, ID is the one that its producer gave it.
	Plan timers.Plan
	ID   string
}

// Sender is told a send's outcome. It embeds InFlight, so that a send costs one allocation for both.
type Sender interface {
	// Sent must not block.
	Sent(Receipt, error)
	Flight() *InFlight
}

// InFlight is a send that waits for its commit.
type InFlight struct{ commit commit }

// Flight gives Send the part of a Sender that is its own.
func (f *InFlight) Flight() *InFlight { return f }

type commit struct {
	producing   *Producing
	sender      Sender
	receipt     Receipt
	count, size int
	// held is what it has of the memory for batches.
	held  int64
	payer diskshares.Payer
}

// Send checks a send, which it changes, and submits it. Unless it returns an error, it
// calls sender.Sent once, when the outcome is known.
func (p *Producing) Send(who access.Principal, conn *groups.Conn, send *Send, sender Sender) error {
	record := &send.Record
	if err := who.MaySend(record.Topic); err != nil {
		return err
	}
	if send.Namespace != "" {
		if err := p.claimTopic(who, send); err != nil {
			return err
		}
	}
	if err := p.checkRecord(record); err != nil {
		return err
	}
	record.Properties = p.noteRequester(who, conn, record.Properties)
	if message.IsRetryTopic(record.Topic) {
		p.divertIfExhausted(send)
	}
	askedQueue := record.QueueID
	prefix, err := p.chooseQueue(who, send)
	if err != nil {
		return err
	}
	producer, err := storedProducerID(send, askedQueue)
	if err != nil {
		return err
	}

	c := &sender.Flight().commit
	*c = commit{producing: p, sender: sender, receipt: Receipt{Topic: record.Topic, Queue: record.QueueID}, count: 1}
	var batch batch
	if send.Batch {
		batch, err = p.splitBatch(record)
		c.count, c.size, c.held = len(batch.records), batch.size, batch.held
	} else {
		err = p.prepare(who, conn, send, &c.receipt)
		c.size = record.Size()
	}
	if err != nil {
		return err
	}
	c.payer = diskshares.OfMessage(who.Account().AccessKey, record.Topic)
	if err := p.opts.Disk.Check(c.payer, spaceFor(c.size, c.receipt.Plan)); err != nil {
		p.opts.Memory.releaseBatch(c.held)
		return err
	}
	if producer != "" && send.Age > 0 {
		prefix = prefix.Repeat(who.Account().Own(producer), send.Sequence, c.count, send.Age)
	} else if producer != "" {
		prefix = prefix.Sequence(who.Account().Own(producer), send.Sequence, c.count)
	}

	size := len(prefix) + c.size + c.count*commandOverhead
	p.lead.Submit(topics.Lane(record.Topic, record.QueueID), size, func(commands fsm.Commands) fsm.Commands {
		commands = append(commands, prefix...)
		if !send.Batch {
			return appendPlanned(commands, record, c.receipt.Plan)
		}
		for i := range batch.records {
			commands = commands.Append(&batch.records[i])
		}
		return commands
	}, c)
	return nil
}

// commandOverhead is more than a command needs beside its record.
const commandOverhead = 64

// spaceFor returns the disk space that records of this size will take. A pending one is written twice.
func spaceFor(size int, plan timers.Plan) int {
	if plan.Half || plan.Due > 0 {
		return 2 * size
	}
	return size
}

// storedProducerID returns the name under which a send's sequence is kept, if it has one.
func storedProducerID(send *Send, askedQueue int32) (string, error) {
	id := send.Producer
	if id == "" {
		return "", nil
	}
	if len(id) > maxProducerID || !message.IsText(id) {
		return "", message.Errorf(message.Invalid, "producerId must be text of at most %d bytes, with an integer sequence", maxProducerID)
	}
	if strings.ContainsAny(id, "<>&") { // each would take six bytes in every checkpoint
		id = fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
	}
	if askedQueue >= 0 && askedQueue != send.Record.QueueID { // its numbers rise only within the queue that it chose
		id = fmt.Sprint(id, " for queue ", askedQueue)
	}
	return id, nil
}

// prepare makes a single message ready to be stored, and notes its plan in the receipt.
func (p *Producing) prepare(who access.Principal, conn *groups.Conn, send *Send, receipt *Receipt) error {
	record := &send.Record
	if err := p.checkBody(record); err != nil {
		return err
	}
	plan, err := p.opts.Timers.PlanOf(record.Properties)
	if err != nil {
		return err
	}
	// A consumer's own copy of a committed message, sent for a retry, still has the mark.
	if _, isCopy := message.GroupOfCopies(record.Topic); isCopy && record.Properties.Get(message.PropertyProducerGroup) != send.Group {
		plan.Half = false
	}
	if plan != (timers.Plan{}) {
		receipt.Plan, receipt.ID = plan, record.Properties.Get(message.PropertyUniqueKey)
		if err := p.opts.Pending.CheckRoom(record.Topic); err != nil {
			return err
		}
	}
	if plan.Half {
		err = p.prepareHalf(who, conn, send)
	} else if plan.Due > 0 {
		record.Properties = record.Properties.Without(message.PropertyDelayLevel)
	}
	if err == nil {
		record.Properties, err = p.withBrokerProperties(record.Properties)
	}
	return err
}

// prepareHalf also makes the sender reachable for check-backs, which must not wait for its first heartbeat.
func (p *Producing) prepareHalf(who access.Principal, conn *groups.Conn, send *Send) error {
	group := send.Record.Properties.Get(message.PropertyProducerGroup)
	if group == "" || len(group) > groups.MaxProducerGroup {
		return illegal("a transactional message needs its producer group, of at most %d bytes, in property PGROUP", groups.MaxProducerGroup)
	}
	send.Record.SysFlag |= message.SysPrepared
	if group != send.Group {
		return nil
	}
	return p.opts.Groups.TouchProducer(conn, who, group, fsm.Client{Addr: conn.Addr().String()})
}

// appendPlanned adds the command that stores a record: as a half message, as a timer, or in its queue.
func appendPlanned(commands fsm.Commands, record *message.Record, plan timers.Plan) fsm.Commands {
	switch {
	case plan.Half:
		return commands.Half(record)
	case plan.Due > 0:
		return commands.Timer(record, plan.Due)
	}
	return commands.Append(record)
}

// Done implements raftlog.Waiter.
func (c *commit) Done(results []fsm.Result, err error) {
	opts, receipt := &c.producing.opts, c.receipt
	opts.Memory.releaseBatch(c.held)
	if err == nil {
		receipt.Results = results[len(results)-c.count:]
		err = refusal(receipt.Results[0], receipt.Topic, receipt.Queue)
	}
	if err != nil {
		c.sender.Sent(Receipt{}, err)
		return
	}
	kind := traffic.Normal
	if receipt.Plan.Half {
		kind = traffic.Transaction
	} else if receipt.Plan.Due > 0 {
		kind = traffic.Delayed
		opts.Timers.Wake()
	}
	if receipt.Results[0].Outcome == fsm.Done { // and not a repeat
		opts.Traffic.Stored(receipt.Topic, kind, c.count, c.size)
	}
	opts.Disk.Charge(c.payer, spaceFor(c.size, receipt.Plan))
	c.sender.Sent(receipt, nil)
}

// refusal returns why Commit did not store a record, if it did not.
func refusal(result fsm.Result, topic string, queue int32) error {
	switch result.Outcome {
	case fsm.NoQueue:
		return topics.NoQueue(topic, queue)
	case fsm.NoRoom:
		return pending.NoRoom(topic)
	case fsm.Forgotten:
		return message.Forgotten.Errorf(message.Failed, "so many producers have sent since this send's first attempt that its outcome is no longer known")
	case fsm.Stale:
		return illegal("this producer has already sent a higher sequence number to the queue")
	}
	return nil
}
