package broker

// The ledger in raftlog admits every write. These remain only until their callers are gone.
type diskBudget struct{ left interface{ Load() int64 } }

const diskMargin = 8 << 20

func (l *leader) measureDisk() { l.disk.left = roomy{} }

type roomy struct{}

func (roomy) Load() int64 { return 1 }
