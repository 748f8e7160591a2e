package raftlog

// GroupID returns the random ID that the group got when it was founded.
func (g *Group) GroupID() string { return g.groupID() }
