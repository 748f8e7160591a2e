package peer

import "crypto/tls"

// TLS returns the state of the connection's TLS, or nil if it has none.
func (c *Conn) TLS() *tls.ConnectionState {
	if secured, ok := c.Conn.(interface{ ConnectionState() tls.ConnectionState }); ok {
		return new(secured.ConnectionState())
	}
	return nil
}
