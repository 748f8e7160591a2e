package admission

import "context"

// SmallPage is the most that is sent without queueing while the node is congested.
const SmallPage = 32 << 10

// SendPage runs send, which builds a reply of a known size, no faster than replies
// are read. It does not if ctx or the connection ends first.
func (c *Client) SendPage(ctx context.Context, size int, send func()) {
	if size > SmallPage {
		c.LargeReply(ctx, send)
	} else if c.BeginPage() {
		defer c.EndPage()
		send()
	}
}
