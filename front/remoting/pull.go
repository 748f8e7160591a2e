package remotingfront

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

const (
	maxPullCount     = 4096
	defaultPullBytes = 1 << 20
	maxPullBytes     = 4 << 20
	maxHold          = time.Minute
)

var pages = sync.Pool{New: func() any { return new([]byte) }}

// pullRequest is a parsed pull.
type pullRequest struct {
	query fsm.Query
	group string
	stamp string // of the caller
	hold  time.Duration
	// own is the subscription in the header. It counts only if useOwn is set;
	// otherwise its version says which heartbeat the client has in mind.
	own    fsm.Subscription
	useOwn bool
	// filter is kept so that it stays shared, and charged for, while the pull is held.
	filter   *compiled
	reset    pendingReset
	claim    claim
	position *position
	flow     *flow
	// reading says that it has one of the session's maxReading places.
	reading bool
}

func (p *pullRequest) place() groupQueue { return groupQueue{p.group, p.query.Topic, p.query.Queue} }

func (s *session) pull(request *remoting.Command, responder relay.Responder) error {
	header := request.Reader()
	sysFlag, commit := header.Int32("sysFlag"), header.Int64Or("commitOffset", -1)
	p := &pullRequest{
		group: header.Text("consumerGroup"), stamp: request.Token, useOwn: sysFlag&remoting.PullSubscription != 0,
		own: fsm.Subscription{
			Expression: request.Fields.Get("subscription"), Type: request.Fields.Get("expressionType"), Version: header.Int64Or("subVersion", 0),
		},
		query: fsm.Query{
			Topic: header.Text("topic"), Queue: header.Int32("queueId"), Offset: header.Int64("queueOffset"), Host: s.caller.Host(),
			ForJava:  request.Language == remoting.LanguageJava,
			MaxCount: int(min(max(header.Int32("maxMsgNums"), 1), maxPullCount)),
			MaxBytes: int(min(cmp.Or(max(header.Int32Or("maxMsgBytes", 0), 0), defaultPullBytes), maxPullBytes)),
		},
	}
	p.claim = claimOf(request, p.place(), p.query.Offset)
	p.claim.lite = sysFlag&remoting.PullLite != 0 || request.Code == remoting.LitePullMessage
	p.claim.kept = !p.useOwn || p.claim.lite || sysFlag&remoting.PullCommitOffset != 0
	// A client that asks for the queue's life gets it at once.
	if sysFlag&remoting.PullMayHold != 0 && p.claim.life != remoting.NewPosition {
		p.hold = min(time.Duration(header.Int32Or("suspendTimeoutMillis", 0))*time.Millisecond, maxHold)
	}
	if err := cmp.Or(header.Err, s.checkGroup(p.group)); err != nil {
		return err
	}
	if sysFlag&remoting.PullClassFilter != 0 {
		return message.Errorf(message.BadFilter, "class filters need a filter server: subscribe with tags or SQL92")
	}
	if sysFlag&remoting.PullCommitOffset != 0 && commit >= 0 {
		s.commitInPassing(claimOf(request, p.place(), commit))
	}
	cost, err := s.limits.Admit(request.Size())
	if err != nil {
		return err
	}
	if s.room.Crowded() {
		s.startReading(p)
	}
	go func() {
		growStack()
		defer s.limits.Dismiss(cost)
		defer s.stopReading(p)
		if err := s.servePull(p, responder); err != nil {
			relay.Respond(responder, nil, err)
		}
	}()
	return nil
}

// growStack gets the stack that a pull needs while there are no frames to move. Growing
// on the way down took a twelfth of the time of a pull.
//
//go:noinline
func growStack() {
	var room [5 << 10]byte
	runtime.KeepAlive(&room)
}

// servePull responds, unless it returns an error.
func (s *session) servePull(p *pullRequest, responder relay.Responder) error {
	asked, confirmed := p.query.Offset, false
	var timeout <-chan time.Time
	for {
		if err := s.resolve(p); err != nil {
			return err
		}
		if p.reset.index != 0 {
			if moved, err := s.steer(p); err != nil {
				return err
			} else if moved != nil {
				responder.Reply(moved)
				return nil
			}
		}
		if moved, err := s.checkPosition(p); err != nil {
			return err
		} else if moved != nil {
			responder.Reply(moved)
			return nil
		}
		// It waits for a repair out here, where it keeps no other pull from reading.
		var page fsm.Page
		err := s.replica.Log().ReadWhole(func() (err error) {
			page, err = s.deliver(p, responder)
			return err
		})
		switch {
		case errors.Is(err, fsm.ErrNoQueue):
			return noTopic(p.query.Topic)
		case isRefusal(err):
			return err
		case err != nil:
			s.room.complaints.Do(func() {
				s.logger.Error("cannot read a queue", "topic", p.query.Topic, "queue", p.query.Queue, "offset", p.query.Offset, "error", err)
			})
			return err
		case page.Count > 0:
			return nil
		}

		code := remoting.PullRetryImmediately
		switch {
		case page.Next < page.Min || page.Next > page.Max:
			// A deposed leader lags, and would rewind the group.
			if !confirmed {
				if err := s.lead.Barrier(); err != nil {
					return err
				}
				confirmed = true
				continue
			}
			code = s.moveOffset(p, &page)
		case page.More != nil && p.hold > 0 && (page.Next == asked || timeout != nil):
			if timeout == nil {
				timeout = time.After(p.hold)
			}
			select {
			case <-page.More:
				p.query.Offset = page.Next
				continue
			case <-s.ctx.Done(): // asked again at once, it reaches the next leader
			case <-timeout:
				if page.Next == asked {
					code = remoting.PullNotFound
				}
			}
		case page.Next == asked:
			code = remoting.PullNotFound
		}
		s.traffic.misses.add(0, 0)
		responder.Reply(p.reply(code, &page))
		return nil
	}
}

// deliver reads a page, and replies with it if it has any message.
func (s *session) deliver(p *pullRequest, responder relay.Responder) (page fsm.Page, err error) {
	s.startReading(p)
	defer s.stopReading(p)
	if s.caller.WaitWritable(); s.limits.Gone() {
		return fsm.Page{Next: p.query.Offset, Min: p.query.Offset, Max: p.query.Offset}, nil
	}
	s.room.LargeReplies.Acquire()
	page, err = s.sendPage(p, responder, s.limits.Congested())
	s.room.LargeReplies.Release()
	if errors.Is(err, fsm.ErrTooLarge) && !s.limits.QueueReply(s.ctx, func() { page, err = s.sendPage(p, responder, false) }) {
		return fsm.Page{Next: p.query.Offset, Min: page.Min, Max: page.Max}, nil
	}
	return page, err
}

func (s *session) startReading(p *pullRequest) {
	if !p.reading {
		s.limits.Pages.Acquire()
		p.reading = true
	}
}

func (s *session) stopReading(p *pullRequest) {
	if p.reading {
		s.limits.Pages.Release()
		p.reading = false
	}
}

func (s *session) sendPage(p *pullRequest, responder relay.Responder, small bool) (fsm.Page, error) {
	query := p.query
	if small {
		query.MaxBytes, query.Strict = min(query.MaxBytes, smallPage), true
	}
	buffer := pages.Get().(*[]byte)
	defer pages.Put(buffer)
	page, err := s.replica.Read((*buffer)[:0], query)
	if *buffer = page.Records; err == nil {
		err = s.mayDeliver(p, page.Records)
	}
	if err == nil && page.Count > 0 {
		p.flow.add(page.Count, len(page.Records))
		s.traffic.out.add(page.Count, len(page.Records))
		responder.Reply(p.reply(remoting.Success, &page).WithBody(page.Records))
	}
	page.Records = nil // a held pull must not keep the buffer
	return page, err
}

func (s *session) moveOffset(p *pullRequest, page *fsm.Page) remoting.Code {
	if page.Next >= 0 && page.Next < page.Min && p.group != message.ToolsGroup {
		p.flow.missed.Add(page.Min - page.Next)
		s.room.complaints.Do(func() {
			s.logger.Warn("a consumer fell behind retention and skips messages",
				"group", p.group, "topic", p.query.Topic, "queue", p.query.Queue, "missed", page.Min-page.Next)
		})
	}
	if page.Next < 0 { // the client failed to learn its group's offset
		s.replica.View(func(state *fsm.State) { page.Next, _ = storedOffset(state, p.group, p.query.Topic, p.query.Queue) })
	}
	page.Next = min(max(page.Next, page.Min), page.Max)
	return remoting.PullOffsetMoved
}

// reply also notes where the client will go on from.
func (p *pullRequest) reply(code remoting.Code, page *fsm.Page) *remoting.Command {
	p.position.next.Store(page.Next)
	reply := pullReply(code, page)
	if p.claim.named() {
		reply.Fields = append(reply.Fields, remoting.Text(remoting.LifeField, p.position.lifeName))
	}
	return reply
}

func pullReply(code remoting.Code, page *fsm.Page) *remoting.Command {
	return remoting.NewCommand(code,
		remoting.Number("suggestWhichBrokerId", remoting.MasterID), remoting.Number("nextBeginOffset", page.Next),
		remoting.Number("minOffset", page.Min), remoting.Number("maxOffset", page.Max))
}

// resolve checks that the pull is allowed, and gives its query the filter that
// applies now: both can change while it is held.
func (s *session) resolve(p *pullRequest) (err error) {
	s.mu.Lock()
	clientID := s.clientIDs[p.group]
	s.mu.Unlock()
	var sub fsm.Subscription
	s.replica.View(func(state *fsm.State) {
		if err = checkGroupIn(state, p.group, s.opts.AutoCreateGroups); err == nil {
			sub, err = subscriptionFor(state, p, clientID)
		}
		p.reset = resetIn(state, p.place())
	})
	if err != nil {
		return err
	}
	if p.flow == nil {
		p.flow = s.traffic.flow(flowKey{topic: p.query.Topic, group: p.group})
		s.traffic.noteReader(p.flow, p.query.Queue, clientID)
	}
	if p.filter, err = s.filterFor(groupTopic{p.group, p.query.Topic}, sub); err != nil {
		return err
	}
	p.query.Tags, p.query.Match = p.filter.tags, p.filter.match
	return nil
}

func subscriptionFor(state *fsm.State, p *pullRequest, clientID string) (sub fsm.Subscription, err error) {
	topic, g, settings := state.Topics[p.query.Topic], state.Groups[p.group], groupSettings(state, p.group)
	found := false
	if g != nil && !p.useOwn {
		sub, found = g.Subscription(p.query.Topic, clientID)
	}
	switch {
	case topic == nil:
		err = noTopic(p.query.Topic)
	case topic.Config.Perm&message.PermRead == 0:
		err = message.Errorf(message.Forbidden, "topic %s may not be read", p.query.Topic)
	case p.query.Queue < 0 || p.query.Queue >= topic.Config.ReadQueues && p.query.Queue >= topic.Readable():
		err = message.Errorf(message.Invalid, "topic %s has %d queues to read, so no queue %d", p.query.Topic, topic.Readable(), p.query.Queue)
	case !settings.Consume:
		err = message.Errorf(message.Forbidden, "group %s may not consume", p.group)
	case !settings.Broadcast && g.Members[clientID] != nil && g.Members[clientID].Consumer.MessageModel == remoting.Broadcasting:
		err = message.Errorf(message.Forbidden, "group %s may not consume by broadcast", p.group)
	case p.useOwn:
		sub = p.own
	case !found:
		err = message.Errorf(message.NoSubscription, "no live member of group %s subscribes to topic %s", p.group, p.query.Topic)
	case sub.Version < p.own.Version && p.own.Type == remoting.ExpressionTag:
		// The heartbeat is on its way. Clients check tags themselves, so sending
		// them everything meanwhile is right, and an error would cost them 3 s.
		sub = fsm.Subscription{}
	case sub.Version < p.own.Version:
		err = message.Errorf(message.StaleSubscription, "the heartbeat with this subscription has not arrived yet")
	}
	return sub, err
}
