package remotingfront

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/keelmq/keelmq/acl"
	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/popping"
	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// javaRetryLimit is the default ReconsumeTimes at which Java's POP consumer acknowledges an
// old message that has failed, and so drops it. Shown less, it leaves the dead letter to the broker.
const javaRetryLimit = 16

var popBodies = sync.Pool{New: func() any { return new([]byte) }}

func (s *session) pop(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodePop(request)
	if err != nil {
		return rightsFirst(who.MayConsume(h.Group, h.Topic), err)
	}
	cost, err := s.limits.Admit(request.Size())
	if err != nil {
		return err
	}
	wanted := popping.Request{
		Group: h.Group, Topic: h.Topic, Namespace: request.Fields.Get(namespaceField), Queue: h.Queue, Subscription: fsm.Subscription(h.Subscription),
		MaxCount: h.MaxCount, Invisible: h.Invisible, Hold: h.Hold, FromFirst: h.FromFirst, Ordered: h.Ordered, AttemptID: h.AttemptID,
	}
	// Java drops the messages whose invisible time is over by its own clock, so popTime is on that one.
	arrived, bornTime := time.Now(), cmp.Or(max(h.BornTime, 0), s.front.group.Now().UnixMilli())
	go func() {
		defer s.limits.Dismiss(cost)
		found := false
		err := s.popper.Receive(s.ctx, who, wanted, func(deliveries []popping.Delivery) {
			found = true
			s.replyPopped(responder, request, bornTime+time.Since(arrived).Milliseconds(), deliveries)
		})
		if err != nil {
			relay.Respond(responder, nil, err)
		} else if !found {
			responder.Reply(nothingPopped())
		}
	}()
	return nil
}

// replyPopped gives no startOffsetInfo. Clients then make each handle from its record.
func (s *session) replyPopped(responder relay.Responder, request *remoting.Command, popTime int64, deliveries []popping.Delivery) {
	buffer := popBodies.Get().(*[]byte)
	defer popBodies.Put(buffer)
	body := (*buffer)[:0]
	for i := range deliveries {
		record := &deliveries[i].Record
		record.StoreHost = s.caller.Host()
		if request.Language == remoting.LanguageJava {
			record.MendForJava()
			record.ReconsumeTimes = min(record.ReconsumeTimes, javaRetryLimit-1)
		}
		body = record.Append(body)
	}
	*buffer = body
	first := &deliveries[0]
	backlog := s.front.replica.Backlog(request.Fields.Get("consumerGroup"), first.Record.Topic)
	header := remoting.PopReplyHeader{PopTime: popTime, Invisible: first.Invisible, Receipt: first.Handle.Receipt, Rest: backlog.Lag - backlog.InFlight}
	responder.Reply(remoting.OK(header.Fields()...).WithBody(body))
}

// nothingPopped makes a consumer ask again at once.
func nothingPopped() *remoting.Command {
	return remoting.NewCommand(remoting.PollingTimeout, remoting.PopReplyHeader{}.Fields()...)
}

func handleIn(h *remoting.AckHeader) popping.Handle {
	return popping.Handle{Queue: h.Queue, Offset: h.Offset, Receipt: h.Pop.Receipt}
}

// handleError gives a stale handle RocketMQ's code.
func handleError(err error) error {
	if errors.Is(err, popping.ErrStaleHandle) {
		return remoting.Errorf(remoting.NoMessage, "%v", err)
	}
	return err
}

func (s *session) ack(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodeAck(request)
	if err != nil {
		return rightsFirst(who.MayConsume(h.Group, h.Topic), err)
	}
	return s.subjects.Popping.Acknowledge(who, h.Group, h.Topic, []popping.Handle{handleIn(&h)}, func(each []error, err error) {
		relay.Respond(responder, nil, handleError(cmp.Or(err, cmp.Or(each...))))
	})
}

func (s *session) changeInvisible(who access.Principal, request *remoting.Command, responder relay.Responder) error {
	h, err := remoting.DecodeAck(request)
	if err != nil {
		return rightsFirst(who.MayConsume(h.Group, h.Topic), err)
	}
	header := remoting.PopReplyHeader{PopTime: s.front.group.Now().UnixMilli(), Invisible: h.Invisible, Receipt: h.Pop.Receipt}
	return s.subjects.Popping.ChangeInvisible(who, h.Group, h.Topic, handleIn(&h), h.Invisible, h.Suspend, func(err error) {
		relay.Respond(responder, remoting.OK(header.Fields()...), handleError(err))
	})
}

// batchAck acknowledges all that it can, and reports the first failure.
func (s *session) batchAck(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	var body remoting.BatchAck
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return nil, err
	}
	handles, count := make([][]popping.Handle, len(body.Acks)), 0
	for i, acks := range body.Acks {
		for offset := range acks.Offsets() {
			if count++; count > popping.MaxHandles {
				return nil, popping.ErrTooManyHandles
			}
			handles[i] = append(handles[i], popping.Handle{Queue: acks.Queue, Offset: offset, Receipt: acks.Receipt})
		}
	}
	if count == 0 {
		return nil, remoting.Errorf(remoting.NoMessage, "the batch names no message")
	}
	var wg sync.WaitGroup
	failures := make([]error, len(body.Acks))
	for i, acks := range body.Acks {
		if len(handles[i]) == 0 {
			continue
		}
		wg.Add(1)
		done := func(each []error, err error) {
			failures[i] = cmp.Or(err, cmp.Or(each...))
			wg.Done()
		}
		if err := s.subjects.Popping.Acknowledge(who, acks.Group, acks.Topic, handles[i], done); err != nil {
			done(nil, err)
		}
	}
	wg.Wait()
	var stale error
	for _, err := range failures {
		if err != nil && !errors.Is(err, popping.ErrStaleHandle) { // it may be worth a repeat, so it comes first
			return nil, err
		}
		stale = cmp.Or(stale, err)
	}
	return nil, handleError(stale)
}

func (s *session) setConsumeMode(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	var body remoting.ConsumeModeRequest
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return nil, rightsFirst(who.Needs(acl.Admin), err)
	}
	if body.Mode != remoting.PopMode && body.Mode != remoting.PullMode {
		return nil, rightsFirst(who.Needs(acl.Admin), message.Errorf(message.Invalid, "mode %.40q is not PULL or POP", body.Mode))
	}
	return nil, s.subjects.Popping.SetMode(who, body.Group, body.Topic, fsm.ConsumeMode{Pop: body.Mode == remoting.PopMode, Shared: max(body.Shared, 0)})
}

func (s *session) queryAssignment(who access.Principal, request *remoting.Command) (*remoting.Command, error) {
	var body remoting.AssignmentRequest
	if err := remoting.Unmarshal(request.Body, &body); err != nil {
		return nil, err
	}
	assignment, err := s.subjects.Popping.Assign(who, popping.AssignmentRequest{
		Group: body.Group, Topic: body.Topic, ClientID: body.ClientID, Strategy: body.Strategy, Broadcasting: body.MessageModel == remoting.Broadcasting,
	})
	if message.KindOf(err) == message.NoTopic { // after an error Java would divide the topic by itself for good
		return remoting.JSONReply(remoting.Assignments{}), nil
	}
	mode, list := remoting.Enum(remoting.PullMode), []remoting.Assignment{}
	if assignment.Pop {
		mode = remoting.PopMode
	}
	for _, queue := range assignment.Queues {
		list = append(list, remoting.Assignment{Queue: remoting.Queue(queue), Mode: mode})
	}
	return remoting.JSONReply(remoting.Assignments{List: list}), err
}
