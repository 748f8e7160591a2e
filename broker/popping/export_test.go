package popping

// Receives counts those in progress.
func (p *Popping) Receives(group, topic string) int {
	p.lines.mu.Lock()
	defer p.lines.mu.Unlock()
	if l := p.lines.byTopic[groupTopic{group, topic}]; l != nil {
		return l.users
	}
	return 0
}
