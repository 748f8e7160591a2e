package consuming

import (
	"net/netip"
	"time"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/broker/traffic"
	"github.com/keelmq/keelmq/fsm"
)

// AnyLife is the Life of a consumer that names lives, and does not know its queue's yet.
const AnyLife = "any"

// PullRequest asks for a queue's messages from an offset on.
type PullRequest struct {
	fsm.GroupQueue
	Offset int64
	// Life is the life of the queue that Offset is from, as a PullResult named it, or AnyLife.
	// It is empty for a consumer that knows nothing of lives.
	Life string
	// MaxBytes is zero for the default.
	MaxCount, MaxBytes int32
	// Hold is how long to wait for a message.
	Hold time.Duration
	// Subscription counts only if OwnSubscription is set. Otherwise the member's does,
	// and this one's version and type say which heartbeat the client has in mind.
	Subscription    fsm.Subscription
	OwnSubscription bool
	// Commits says that the pull also stores CommitOffset, unless that is negative.
	Commits      bool
	CommitOffset int64
	// Seeks says that the application may move the consumer, which otherwise keeps its offset itself.
	Seeks     bool
	Namespace string
	// Host, ForJava and ForCPP are those of fsm.Query.
	Host            netip.AddrPort
	ForJava, ForCPP bool
	// Size is the bytes that the request keeps in memory while it waits.
	Size int
}

// PullStatus is how a pull ended.
type PullStatus uint8

const (
	// Found means that there are records.
	Found PullStatus = iota
	// NothingNew means that the queue has no message from the offset on.
	NothingNew
	// PullAgain means that nothing matched so far, or that the pull was cut short.
	PullAgain
	// OffsetMoved means that the consumer must drop what it has, and go on from Next.
	OffsetMoved
	// OwnOffsetMoved is OffsetMoved for a broadcasting consumer whose saved offset is from an earlier life.
	OwnOffsetMoved
)

// PullResult is the answer to a pull.
type PullResult struct {
	Status PullStatus
	// Records is in their wire form. It is valid until Release, if that is set, is called to let
	// another pull use its memory.
	Records []byte
	Release func()
	// Next is the offset to pull from next. The queue has the offsets from Min up to Max.
	Next, Min, Max int64
	// Life names the queue's life, unless the result is that of a reset.
	Life string
}

// Receiver takes a pull's outcome: one call of Pulled or of Failed. No method may block.
type Receiver interface {
	Pulled(PullResult)
	Failed(error)
	// CommitRefused reports that the offset which came with the pull was not stored. The pull goes on.
	CommitRefused(error)
}

// Pull is a request, and the room for its progress. A front can make it part of its Receiver, and so allocate once.
type Pull struct {
	PullRequest

	who      access.Principal
	receiver Receiver
	query    fsm.Query
	claim    claim
	// filter is kept so that it stays shared, and charged for, while the pull is held.
	filter *compiledFilter
	reset  fsm.GroupOffset
	cursor *cursor
	flow   *traffic.Flow
	// hasSlot says that it holds one of the connection's slots for pages.
	hasSlot bool
}

func (p *Pull) reply(status PullStatus, page *fsm.Page) { p.replyLending(status, page, nil) }

// replyLending also notes where the client will go on from.
func (p *Pull) replyLending(status PullStatus, page *fsm.Page, release func()) {
	p.cursor.next.Store(page.Next)
	p.receiver.Pulled(PullResult{Status: status, Records: page.Records, Release: release, Next: page.Next, Min: page.Min, Max: page.Max, Life: p.cursor.lifeName})
}
