package check

import (
	"time"

	"github.com/keelmq/keelmq/jepsen-like/history"
)

// locks: a client holds a lock from its grant until it first tries to unlock it, or stops trusting it.
// A request that lies wholly within that time is granted to the holder, and to nobody else.
func (c *checker) locks() {
	type claim struct{ key, holder string }
	released := map[claim]time.Duration{}
	for op := range c.Of(history.Unlock) {
		if _, again := released[claim{op.Key, op.Holder}]; !again {
			released[claim{op.Key, op.Holder}] = op.Start
		}
	}
	until := func(grant *history.Op) time.Duration {
		if at, ok := released[claim{grant.Key, grant.Holder}]; ok {
			return min(at, grant.Start+c.LockTrust)
		}
		return grant.Start + c.LockTrust
	}
	grants := map[string]evidence{}
	for op := range c.Of(history.Lock) {
		if op.Outcome != history.OK {
			continue
		}
		for _, grant := range grants[op.Key] {
			if op.End >= until(grant) {
				continue
			}
			if op.Value > 0 && op.Holder != grant.Holder && op.End < until(op) {
				c.report(TwoHolders, evidence{op, grant}, "%s was granted to %s while %s held it", op.Key, op.Holder, grant.Holder)
				break
			}
			if op.Value == 0 && op.Holder == grant.Holder && op.Start > grant.End {
				c.report(LockLost, evidence{op, grant}, "%s could not renew its lock on %s", op.Holder, op.Key)
				break
			}
		}
		if op.Value > 0 {
			grants[op.Key] = append(grants[op.Key], op)
		}
	}
}
