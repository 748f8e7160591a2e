package remotingfront

import (
	"cmp"
	"sync/atomic"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

// commitsInFlight counts the commits that have been submitted and not applied. While a place
// has none, the state has its latest offset. Places that share a counter cost only a log write.
type commitsInFlight [4096]atomic.Int32

func (f *commitsInFlight) of(at groupQueue) *atomic.Int32 {
	return &f[(31*fsm.TagHash(at.group)+fsm.TagHash(at.topic)+uint32(at.queue))%uint32(len(f))]
}

func (s *session) commitOffset(request *remoting.Command, responder relay.Responder) error {
	header := request.Reader()
	at := groupQueue{header.Text("consumerGroup"), header.Text("topic"), header.Int32("queueId")}
	c := claimOf(request, at, header.Int64("commitOffset"))
	if err := cmp.Or(header.Err, s.checkGroup(at.group), message.CheckTopic(at.topic)); err != nil {
		return err
	}
	if c.offset < 0 {
		return message.Errorf(message.Invalid, "offset %d is negative", c.offset)
	}
	respond := func(results []fsm.Result, err error) {
		if err == nil && len(results) > 0 {
			err = refusal(results[0], at.topic, at.queue)
		}
		relay.Respond(responder, nil, err)
	}
	changes, err := s.admitCommit(&c)
	switch {
	case err != nil:
		return err
	case changes:
		s.submitCommit(raftlog.InOrder, &c, respond)
	default:
		s.lead.Go(nil, respond) // writes nothing, and proves that no other leader has stored another offset
	}
	return nil
}

// commitInPassing stores the offset that a pull carries. Nobody waits for it.
func (s *session) commitInPassing(c claim) {
	changes, err := s.admitCommit(&c)
	if isRefusal(err) {
		s.noteInPassing(remoting.UpdateConsumerOffset, c.group, c.topic, err)
	}
	if changes && err == nil {
		// In a lane, so that it does not part the messages around it.
		s.submitCommit(laneOf(c.topic, -1), &c, func([]fsm.Result, error) {})
	}
}

// admitCommit refuses an offset that must not be stored, and reports whether it would change anything.
func (s *session) admitCommit(c *claim) (changes bool, err error) {
	overtaken, isNew := s.commits.of(c.groupQueue).Load() > 0, false
	s.replica.View(func(state *fsm.State) {
		stored, ok := storedOffset(state, c.group, c.topic, c.queue)
		ignored := resetIn(state, c.groupQueue).index != 0
		isNew, changes = !ok, overtaken || !ok || stored != c.offset && !ignored
	})
	if !changes {
		return false, nil
	}
	if err := s.checkCommit(c); err != nil {
		return false, err
	}
	if isNew {
		err = s.roomForOffsets(c.group, c.topic, c.queue)
	}
	return true, err
}

func (s *session) submitCommit(lane raftlog.Lane, c *claim, done raftlog.WaiterFunc) {
	inFlight := s.commits.of(c.groupQueue)
	inFlight.Add(1)
	s.lead.Submit(lane, commandRoom+len(c.group)+len(c.topic), func(commands fsm.Commands) fsm.Commands {
		return commands.CommitOffset(c.group, c.topic, c.queue, c.offset)
	}, raftlog.WaiterFunc(func(results []fsm.Result, err error) {
		inFlight.Add(-1)
		done(results, err)
	}))
}
