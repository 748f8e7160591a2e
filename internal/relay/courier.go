package relay

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/keelmq/keelmq/raftlog"
	"github.com/keelmq/keelmq/remoting"
)

const (
	// maxCarriedBytes bounds the requests that a node repeats for its clients.
	maxCarriedBytes = 32 << 20
	courierPause    = 100 * time.Millisecond
	// maxDoubts is how often a request is repeated after code 1, which may be for good.
	maxDoubts = 20
)

// courier repeats the failed requests that their clients will not repeat, until a
// leader takes them. It outlives the clients' connections, but not the process.
type courier struct {
	mu      sync.Mutex
	parcels []*parcel // the first is being tried
	bytes   int
	running sync.WaitGroup
}

// Consignor is an Edge that wants to know what became of the requests that it had carried.
type Consignor interface {
	// Carried is called once for each. It must not block.
	Carried(succeeded bool)
}

type parcel struct {
	edge    Edge
	request *remoting.Command
	from    Origin
	doubts  int
}

// carry hands a request of c to the courier.
func (s *Server) carry(c *client, request *remoting.Command) {
	p := &parcel{edge: c.edge, request: request.Clone(), from: c.describe(s.Group.Name())}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.courier
	q.mu.Lock()
	defer q.mu.Unlock()
	if s.closed || q.bytes+request.Size() > maxCarriedBytes {
		s.abandon(p, "the node cannot keep more such requests")
		return
	}
	q.parcels, q.bytes = append(q.parcels, p), q.bytes+request.Size()
	if len(q.parcels) == 1 {
		q.running.Go(func() { s.deliverAll(p) })
	}
}

func (s *Server) deliverAll(p *parcel) {
	for p != nil {
		again := s.deliver(p)
		if again {
			time.Sleep(courierPause)
		}
		p = s.courier.next(again)
	}
}

// next removes the first parcel, or moves it to the end, and returns the new first, if any.
func (q *courier) next(again bool) *parcel {
	q.mu.Lock()
	defer q.mu.Unlock()
	if again {
		q.parcels = append(q.parcels, q.parcels[0])
	} else {
		q.bytes -= q.parcels[0].request.Size()
	}
	q.parcels = q.parcels[1:]
	if len(q.parcels) == 0 {
		q.parcels = nil
		return nil
	}
	return q.parcels[0]
}

// deliver tries a parcel once, and reports whether to try it again.
func (s *Server) deliver(p *parcel) (again bool) {
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		s.abandon(p, "the node is stopping")
		return false
	}
	reply := s.callLeader(p)
	if reply == nil {
		return true
	}
	switch reply.Code {
	case remoting.Success:
		p.end(true)
		return false
	case codeBounced, remoting.ServiceNotAvailable, remoting.SystemBusy:
		return true
	case remoting.SystemError:
		p.doubts++
		if p.doubts < maxDoubts {
			return true
		}
	}
	s.abandon(p, reply.Remark)
	return false
}

// callLeader returns the leader's reply, or nil if there was none.
func (s *Server) callLeader(p *parcel) *remoting.Command {
	ctx, cancel := context.WithTimeout(context.Background(), raftlog.Patience)
	defer cancel()
	from := p.from
	from.Serial = s.accepted.Add(1) // or it would supersede the client's own channel
	var socket net.Conn
	switch v := s.Group.View(); {
	case v.Leadership != nil:
		near, far := net.Pipe()
		socket = near
		go s.serveLocal(far, from, v.Leadership)
	case v.Leader == "" || v.Leader == s.Group.Name():
		return nil
	default:
		var err error
		if socket, err = s.dial(v, from); err != nil {
			return nil
		}
	}
	conn := remoting.NewPeerConn(socket)
	go func() { _ = conn.Serve(func(*remoting.Command) {}) }() // the cause reaches Call
	defer conn.Close()
	reply, _ := conn.Call(ctx, p.request) // the next round makes up for any error
	return reply
}

func (p *parcel) end(succeeded bool) {
	if consignor, listens := p.edge.(Consignor); listens {
		consignor.Carried(succeeded)
	}
}

func (s *Server) abandon(p *parcel, because string) {
	p.end(false)
	s.Connections.Warnings.Do(func() {
		s.Logger.Error("gave up a request that its client will not repeat", "client", p.from.Client.String(),
			"code", p.request.Code, "header", fmt.Sprintf("%.200q", p.request.Fields), "because", because)
	})
}
