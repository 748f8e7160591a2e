package remotingfront

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/fsm"
	"github.com/keelmq/keelmq/internal/admission"
	"github.com/keelmq/keelmq/internal/relay"
	"github.com/keelmq/keelmq/message"
	"github.com/keelmq/keelmq/remoting"
)

// The C++ push consumer moves past messages when a request of its own gets no answer: to the queue's end
// after an offset query and, up to 1.2.4, past a failed message after its send-back. No node need have
// seen that request, but the client always goes on over another connection. So:
//
//   - Its first pull of a queue on a connection is sent back to the group's offset, if it is ahead of that.
//   - Up to 1.2.4, it commits no more than it has pulled on this connection, and nothing while this
//     node still repeats one of its send-backs. If the node gives one up, the connection counts as new.
//
// The group's offset is this replica's. That may lag, which only repeats messages.

// cppOffsets is guarded by the edge's mutex.
type cppOffsets struct {
	// pulled has the offset of the latest pull in each queue whose first pull has passed.
	pulled map[fsm.GroupQueue]int64
	// carried counts the send-backs that the node is repeating.
	carried int
}

var (
	errCommitWithheld = message.Errorf(message.Unavailable, "the offset may be past a failed message that has not been stored for its retry")
	errNoQueueMemory  = message.Errorf(message.Busy, "the node has no memory for more queues of this connection")
)

// checkCPPOffsets returns the reply to a request that must not reach the leader, or nil.
// The leader refuses what is malformed or not allowed.
func (e *edge) checkCPPOffsets(request *remoting.Command) *remoting.Command {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case request.Code == remoting.PullMessage:
		if h, err := remoting.DecodePull(request); err == nil && e.mayReadAs(request, h.Group, h.Topic) {
			return e.checkCPPPull(request, &h)
		}
	case request.Code == remoting.UpdateConsumerOffset && dialectOf(request) == cpp1:
		h, err := remoting.DecodeCommit(request)
		at := fsm.GroupQueue{Group: h.Group, Topic: h.Topic, Queue: h.Queue}
		if err == nil && e.mayReadAs(request, h.Group, h.Topic) && !e.mayCommit(at, h.Offset) && isPushed(e.front.replica.History(at, ""), true) {
			return remoting.ErrorReply(errCommitWithheld)
		}
	}
	return nil
}

func (e *edge) mayReadAs(request *remoting.Command, group, topic string) bool {
	who, err := e.front.core.Rights.Lookup(request.Token)
	return err == nil && who.MayReadAs(group, topic) == nil
}

// isPushed reports whether a request is from a push consumer that shares its queues. A consumer
// that has lost its connection is no member until its next heartbeat.
func isPushed(h fsm.History, commits bool) bool {
	return h.Push && !h.Broadcasting || !h.HasMembers && commits
}

func (e *edge) checkCPPPull(request *remoting.Command, h *remoting.PullHeader) *remoting.Command {
	at := fsm.GroupQueue{Group: strings.Clone(h.Group), Topic: strings.Clone(h.Topic), Queue: h.Queue}
	commits, old := h.SysFlag&remoting.PullCommitOffset != 0, dialectOf(request) == cpp1
	if _, pulled := e.cpp.pulled[at]; !pulled {
		history := e.front.replica.History(at, "")
		if !isPushed(history, commits) {
			return nil
		}
		// A later release that commits has had its offset query answered.
		if start, known := e.startOf(&history); known && h.Offset > start && (old || !commits) {
			return e.pullFrom(start, request, h)
		}
	}
	if noted := e.notePull(at, h.Offset); !noted {
		return remoting.ErrorReply(errNoQueueMemory)
	}
	if old && commits && !e.mayCommit(at, h.Commit) {
		sysFlag := remoting.Number("sysFlag", h.SysFlag&^remoting.PullCommitOffset)
		request.Fields = append(slices.DeleteFunc(request.Fields, func(f remoting.Field) bool { return f.Key == sysFlag.Key }), sysFlag)
	}
	return nil
}

// startOf returns what an offset query would have been told, unless the client would have chosen for itself.
func (e *edge) startOf(h *fsm.History) (offset int64, known bool) {
	if h.Stored {
		return h.Offset, true
	}
	return 0, h.Exists() && h.Min == 0 && !h.StartsByTime && e.front.Serving()
}

func (e *edge) notePull(at fsm.GroupQueue, offset int64) (noted bool) {
	if _, known := e.cpp.pulled[at]; !known && !e.notes.Take(sizeOfPullNote(at)) {
		return false
	}
	if e.cpp.pulled == nil {
		e.cpp.pulled = map[fsm.GroupQueue]int64{}
	}
	e.cpp.pulled[at] = offset
	return true
}

func sizeOfPullNote(at fsm.GroupQueue) int {
	return admission.NoteMemory + len(at.Group) + len(at.Topic)
}

func (e *edge) mayCommit(at fsm.GroupQueue, offset int64) bool {
	return e.cpp.carried == 0 && offset <= e.cpp.pulled[at]
}

// sendBackFailed must be called before the client hears of the failure.
func (e *edge) sendBackFailed(carried bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if carried {
		e.cpp.carried++
	} else {
		e.forgetPulls()
	}
}

var _ relay.Consignor = (*edge)(nil)

// Carried implements relay.Consignor.
func (e *edge) Carried(succeeded bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.cpp.carried--
	if !succeeded {
		e.forgetPulls()
	}
}

func (e *edge) forgetPulls() {
	for at := range e.cpp.pulled {
		e.notes.Return(sizeOfPullNote(at))
	}
	e.cpp.pulled = nil
}
