package remoting

// Meter is told of the memory that a connection uses, and can make it wait. A server
// gives each connection one. It is called for each chunk or write, not for each request.
type Meter interface {
	// Resize returns the size, from least to wanted, of the next chunk to read into
	// for a frame of need bytes. It may block.
	Resize(least, wanted, need int) (int, error)
	// Read reads from the socket, when have bytes of need are there. shrink asks
	// for the rest of the chunk to be given up.
	Read(into []byte, have, need int) (n int, shrink bool, err error)
	// Buffered notes a change in the memory of the frames that are not yet written.
	Buffered(change int)
	// Congested reports whether those of all connections take too much.
	Congested() bool
	// Close says that the connection reads no more.
	Close()
}

// SetMeter must be called before the connection is used.
func (c *Conn) SetMeter(m Meter) { c.reader.meter = m }

// Congested reports whether the connection has a Meter that says so.
func (c *Conn) Congested() bool { return c.reader.meter != nil && c.reader.meter.Congested() }

// charge notes a change in the memory of the write buffers. The caller holds c.mu.
func (c *Conn) charge(bytes int) {
	if bytes != 0 && c.reader.meter != nil {
		c.buffered += bytes
		c.reader.meter.Buffered(bytes)
	}
}

// RestWriter lets the writing goroutine go if it has finished no more than that many
// writes. It returns how many it has, the bytes still to write, and their memory.
func (c *Conn) RestWriter(before int64) (writes int64, backlog, buffered int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.resting = c.writing && c.writes == before && c.backlog == 0
	if c.resting {
		c.queued.Signal()
	}
	return c.writes, c.backlog, c.buffered
}
