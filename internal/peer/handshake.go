package peer

import (
	"context"
	"encoding/json"
	"fmt"
)

// This node speaks the protocols from oldestProtocol to protocol. Two nodes use the
// newest that both speak, and each ignores the fields of a handshake that it does not know.
const (
	protocol       = 2
	oldestProtocol = 2
)

// MaxHelloSize bounds both messages of a handshake.
const MaxHelloSize = 4 << 10

// Channel names what a connection is for.
type Channel string

// Hello opens every connection. A service embeds it in a type with its own fields.
type Hello struct {
	Channel Channel `json:"channel"`

	// Dial sets the rest.
	Label          string `json:"label"`
	Protocol       int    `json:"protocol"`
	OldestProtocol int    `json:"oldestProtocol"`
}

func (h *Hello) hello() *Hello { return h }

func (h *Hello) sharesProtocol() bool {
	return h.Protocol >= oldestProtocol && h.OldestProtocol <= protocol
}

// Welcome answers a Hello, and is embedded likewise.
type Welcome struct {
	Refusal string `json:"refusal,omitempty"`
	// Protocol is the newest that the node speaks.
	Protocol int `json:"protocol,omitempty"`
	// WantsKey marks the refusal of a caller without the cluster key, who is told nothing else.
	WantsKey bool `json:"wantsKey,omitempty"`
}

func (w *Welcome) welcome() *Welcome { return w }

// Greeting is a pointer to a type that embeds Hello.
type Greeting interface{ hello() *Hello }

// Answer is a pointer to a type that embeds Welcome.
type Answer interface{ welcome() *Welcome }

// RefusedError is a peer's refusal of a connection.
type RefusedError struct {
	Addr string
	Welcome
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the node at %s refuses: %.300q", e.Addr, e.Refusal)
}

func (c *Conn) answer(a Answer) error {
	a.welcome().Protocol = protocol
	return c.Send(kindHello, Marshal(a))
}

func (c *Conn) refuse(refusal string) {
	_ = c.answer(&Welcome{Refusal: refusal}) // it is refused either way
}

// shakeHands is the caller's side of the handshake.
func (c *Conn) shakeHands(ctx context.Context, addr string, g Greeting, a Answer) error {
	stop := context.AfterFunc(ctx, func() { c.Conn.Close() })
	payload, err := c.Exchange(kindHello, MaxHelloSize, Marshal(g))
	interrupted := !stop()
	if interrupted {
		return ctx.Err()
	}
	if err == nil {
		err = json.Unmarshal(payload, a)
	}
	if w := a.welcome(); err == nil && w.Refusal != "" {
		return &RefusedError{addr, *w}
	}
	return err
}
