package raftlog

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

var errBusy = errors.New("the Raft loop is busy")

// inbox is the only way by which requests reach the library. It outlives a restart of Raft.
type inbox struct {
	rpcs    chan raft.RPC
	stopped <-chan struct{}
	// gate is held shared while the library handles a peer's request, and
	// exclusively by whoever needs the term to stand still.
	gate sync.RWMutex
	// appending counts the appends in hand, which may not have reached the gate yet.
	appending atomic.Int32
}

// deliver hands a request to the library's main loop, unless timeout comes first.
// The caller holds the gate.
func deliver[Response any](in *inbox, rpc raft.RPC, timeout <-chan time.Time) (*Response, error) {
	answer := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answer
	select {
	case in.rpcs <- rpc:
	case <-timeout:
		return nil, errBusy
	case <-in.stopped:
		return nil, errClosed
	}
	select {
	case got := <-answer:
		resp, _ := got.Response.(*Response)
		return resp, got.Error
	case <-in.stopped:
		return nil, errClosed
	}
}
