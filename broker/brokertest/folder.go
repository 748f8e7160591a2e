package brokertest

// Dir returns the data folder.
func (b *Broker) Dir() string { return b.dir }
