package admission

// Crowded is Requests.Crowded of the connection's node.
func (c *Client) Crowded() bool { return c.node.Crowded() }

// BeginPage waits until the connection takes more and the node has a slot for a large reply.
// It reports false if the connection has ended. Otherwise the caller must call EndPage.
func (c *Client) BeginPage() bool {
	c.outlet.WaitWritable()
	if c.Gone() {
		return false
	}
	c.node.LargeReplies.Acquire()
	return true
}

// EndPage undoes BeginPage.
func (c *Client) EndPage() { c.node.LargeReplies.Release() }
