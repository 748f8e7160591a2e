package remotingfront

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// Some clients take an error for an answer, and then skip messages. So every failed
// request, whichever node refused it, passes edge.Failed on the node that holds the
// client's connection, and the table below says what that client gets.

// dialects is a set of client libraries, as far as a frame's language and version tell them apart.
type dialects uint8

const (
	java4 dialects = 1 << iota
	java5
	// golang is rocketmq-client-go. Its releases all report one version.
	golang
	// cpp1 is the C++ client up to 1.2.4, and cpp2 any later one. They are also under
	// the older Python and Node packages.
	cpp1
	cpp2
	// ownSDK is keelmq's SDK and command line, which read every error rightly.
	ownSDK
	otherClients

	cpp        = cpp1 | cpp2
	allClients = java4 | java5 | golang | cpp | ownSDK | otherClients
)

// Values of a frame's version.
const (
	firstJava5 = 412
	firstCPP2  = 333
)

func dialectOf(request *remoting.Command) dialects {
	switch language, version := request.Language, request.Version; {
	case language == remoting.LanguageJava && version < firstJava5:
		return java4
	case language == remoting.LanguageJava:
		return java5
	case language == remoting.LanguageGo && version == remoting.Version:
		return ownSDK
	case language == remoting.LanguageGo:
		return golang
	case language == remoting.LanguageCPP && version < firstCPP2:
		return cpp1
	case language == remoting.LanguageCPP:
		return cpp2
	}
	return otherClients
}

// causes is a set of the reasons for which a request fails.
type causes uint8

const (
	// noLeader is that none was reached, or that it was lost before it answered.
	noLeader causes = 1 << iota
	// busy passes by itself: a full disk, or a limit on pending messages, memory or connections.
	busy
	// refused is all else: rights, signatures, unknown names, bad fields and damage.
	refused

	anyCause = noLeader | busy | refused
)

func causeOf(failure relay.Failure) causes {
	switch code := failure.Reply.Code; {
	case failure.Stage == relay.NoLeader, failure.Reply.Detail() == message.LeaderLost:
		return noLeader
	case code == remoting.ServiceNotAvailable || code == remoting.SystemBusy:
		return busy
	}
	return refused
}

// reaction is what a client gets for a failed request.
type reaction uint8

const (
	giveError reaction = iota
	// staySilent lets the client's call time out.
	staySilent
	// pullAgain is code 20 at the same offset.
	pullAgain
	// popAgain is code 210.
	popAgain
	// giveOlderOffset is a success: see edge.olderOffset.
	giveOlderOffset
	// carryOn gives the error, and then the node repeats the request by itself.
	carryOn
)

// reading is how clients read the failure of one kind of request.
type reading struct {
	// name labels the request in the log and in metrics.
	name string
	// answers is the codes, besides success, that every client gets as they are.
	answers []remoting.Code
	// swallowedBy is the clients that may not tell their application of a failure.
	swallowedBy dialects
	// Of the exceptions, the first that matches applies. Without one the client gets the error.
	exceptions []exception
}

type exception struct {
	clients  dialects
	causes   causes
	reaction reaction
}

// Go does not look at the code of these replies, only for the result: a list of members
// that is missing reads as empty, and it gives up its queues. To silence it, like Java,
// keeps what it has and asks again. C++ reads the error rightly, and closes its
// connection at a timeout.
var silentWhileUnavailable = []exception{{allClients &^ (cpp | ownSDK), noLeader | busy, staySilent}}

var (
	// Go does not mark a one-way send, so any of its sends may be one. Every client
	// reads a failed send as failed, also its own to a retry topic after a failed
	// send-back: it then consumes the message again by itself.
	sendReading = reading{name: "send", swallowedBy: golang}
	// After an error a consumer keeps its offset, but waits for up to 3 s.
	pullReading = reading{
		name: "pull", swallowedBy: allClients, exceptions: []exception{{allClients, noLeader, pullAgain}},
		answers: []remoting.Code{remoting.PullNotFound, remoting.PullRetryImmediately, remoting.PullOffsetMoved, remoting.SubscriptionNotLatest},
	}
)

// readings follows the sources of Java 4.4.0, 4.9.8 and 5.3.3, Go v2.1.2 and its master, and
// C++ 1.2.1 and its master. Each of them treats a closed connection like silence. A
// request that is not listed gets its error, and the application sees that.
var readings = map[remoting.Code]reading{
	remoting.SendMessage:      sendReading,
	remoting.SendMessageV2:    sendReading,
	remoting.SendBatchMessage: sendReading,
	remoting.PullMessage:      pullReading,
	remoting.LitePullMessage:  pullReading,

	// After an error a POP consumer waits for 3 s. A message whose acknowledgement or change fails returns by itself.
	remoting.PopMessage: {
		name: "pop", swallowedBy: allClients, answers: []remoting.Code{remoting.PollingTimeout}, exceptions: []exception{{allClients, noLeader, popAgain}},
	},
	remoting.AckMessage:          {name: "acknowledge", swallowedBy: allClients},
	remoting.ChangeInvisibleTime: {name: "change_invisible_time", swallowedBy: allClients},
	// After an error Java divides the topic by itself for good, and pulls it. After a timeout it asks again.
	remoting.QueryAssignment: {name: "query_assignment", swallowedBy: allClients, exceptions: silentWhileUnavailable},

	remoting.SendMessageBack: {name: "send_back", swallowedBy: allClients, exceptions: []exception{
		// Go v2.1.2 takes any reply for success, and commits past the message. After a
		// timeout it consumes the message again, as the others do after an error.
		{golang, anyCause, staySilent},
		// This one commits past the message whatever happens: see cpp_offsets.go.
		{cpp1, anyCause, carryOn},
	}},
	// A client that reads "the group has no offset" goes to the end of the queue.
	remoting.QueryConsumerOffset: {
		name: "query_offset", swallowedBy: allClients, answers: []remoting.Code{remoting.QueryNotFound, remoting.InvalidParameter},
		exceptions: []exception{
			// C++ reads every error so, and silence too.
			{cpp, anyCause, giveOlderOffset},
			// Java 4 reads every error so. After a timeout it asks again.
			{java4, anyCause, staySilent},
			// Java 5 and Go read only code 22 so, but an unknown client may be like Java 4.
			{allClients &^ ownSDK, noLeader | busy, staySilent},
		},
	},
	remoting.SearchOffsetByTime: {name: "offset_by_time", exceptions: silentWhileUnavailable},
	remoting.GetMaxOffset:       {name: "max_offset", exceptions: silentWhileUnavailable},
	remoting.GetConsumerList:    {name: "list_members", swallowedBy: allClients, exceptions: silentWhileUnavailable},
	remoting.LockQueues:         {name: "lock", swallowedBy: allClients, exceptions: silentWhileUnavailable},

	// No client acts on these replies. The next heartbeat or commit, an expiry or a
	// check-back makes up for a request that was lost.
	remoting.Heartbeat:            {name: "heartbeat", swallowedBy: allClients},
	remoting.UnregisterClient:     {name: "unregister", swallowedBy: allClients},
	remoting.UpdateConsumerOffset: {name: "commit_offset", swallowedBy: allClients},
	remoting.UnlockQueues:         {name: "unlock", swallowedBy: allClients},
	remoting.EndTransaction:       {name: "end_transaction", swallowedBy: allClients},

	// Go's admin reports success whatever the reply.
	remoting.UpdateTopic:         {name: "update_topic", swallowedBy: golang},
	remoting.DeleteTopicInBroker: {name: "delete_topic", swallowedBy: golang},
}

func reactionTo(request *remoting.Command, cause causes) reaction {
	for _, e := range readings[request.Code].exceptions {
		if e.clients&dialectOf(request) != 0 && e.causes&cause != 0 {
			return e.reaction
		}
	}
	return giveError
}

func (e *edge) Failed(request *remoting.Command, failure relay.Failure) (reply *remoting.Command, carry bool) {
	row := readings[request.Code]
	if slices.Contains(row.answers, failure.Reply.Code) {
		return failure.Reply, false
	}
	cause := causeOf(failure)
	reaction := reactionTo(request, cause)
	if reaction == pullAgain {
		return e.pullAgain(request), false
	}
	if reaction == popAgain {
		return nothingPopped(), false
	}
	if reaction != giveError || request.IsOneWay() || row.swallowedBy&dialectOf(request) != 0 {
		e.front.refusals.note(request, e.client(), cause, failure.Reply.Remark)
	}
	admitted := failure.Stage != relay.OnArrival // or it bears no token, and may be anybody's
	switch reaction {
	case staySilent:
		return nil, false
	case giveOlderOffset:
		return e.olderOffset(request, admitted && cause != refused), false
	case carryOn:
		e.sendBackFailed(admitted)
		return failure.Reply, admitted
	}
	return failure.Reply, false
}

// offsetDeadline is well within the 5 s for which C++ waits for its offset.
const offsetDeadline = 3 * time.Second

func (e *edge) Deadline(request *remoting.Command) time.Duration {
	if request.Language == remoting.LanguageCPP && reactionTo(request, noLeader) == giveOlderOffset {
		return offsetDeadline
	}
	return 0
}

// askAgainOffset makes C++ leave the queue alone until its next rebalance. To it, only -1 means "none".
const askAgainOffset = -2

// olderOffset gives the group's offset as this replica has it. That may lag, which only
// repeats messages. If there is none, or the caller may not know it, it gives askAgainOffset.
func (e *edge) olderOffset(request *remoting.Command, mayLook bool) *remoting.Command {
	h, malformed := remoting.DecodeGroupOffset(request)
	if mayLook && malformed == nil && e.mayReadAs(request, h.Group, h.Topic) {
		if o := e.front.replica.GroupOffset(fsm.GroupQueue{Group: h.Group, Topic: h.Topic, Queue: h.Queue}); o.Stored {
			return remoting.OffsetReply(o.Offset)
		}
	}
	return remoting.OffsetReply(askAgainOffset)
}

func (e *edge) pullAgain(request *remoting.Command) *remoting.Command {
	h, _ := remoting.DecodePull(request) // what is malformed is refused when it comes again
	return e.pullFrom(h.Offset, request, &h)
}

// pullFrom answers a pull with no messages, and the offset to go on from.
func (e *edge) pullFrom(next int64, request *remoting.Command, h *remoting.PullHeader) *remoting.Command {
	page := remoting.PullReplyHeader{Next: next}
	if who, err := e.front.core.Rights.Lookup(request.Token); err == nil && who.MayRead(h.Topic) == nil {
		extent := e.front.replica.Extent(h.Topic, h.Queue)
		page.Min, page.Max = extent.Min, extent.Max
	}
	page.Max = max(page.Max, page.Next) // this replica may lag
	return remoting.NewCommand(remoting.PullRetryImmediately, page.Fields()...)
}
