package bench

import (
	"context"
	"fmt"
	"net"

	"github.com/keelmq/keelmq/client"
	"github.com/keelmq/keelmq/internal/secure"
	"github.com/keelmq/keelmq/remoting"
)

// dial opens the run's connections to one target.
func (r *run) dial(ctx context.Context, t target) ([]*line, error) {
	lines := make([]*line, r.Connections)
	for i := range lines {
		socket, err := secure.Over(new(net.Dialer).DialContext, r.TLS)(ctx, "tcp", t.addr)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", client.ErrUnavailable, err)
		}
		l := &line{Conn: remoting.NewConn(socket), latencies: newHistogram()}
		lines[i], r.lines = l, append(r.lines, l)
		r.served.Go(func() { r.lost(l.Serve(func(*remoting.Command) {})) })
	}
	return lines, nil
}
