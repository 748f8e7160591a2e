// Package quotas bounds the memory that clients can make the broker's state take.
//
// Invariants:
//   - What adds nothing is never refused.
//   - A refusal rests on a recent count, never on an estimate alone.
//   - No tenant can take all of a quota: see memory.MayGrow.
package quotas

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/broker/access"
	"github.com/keelmq/keelmq/internal/memory"
	"github.com/keelmq/keelmq/message"
)

// recountShare keeps a full quota from spending more than one part in so many on counting.
const recountShare = 20

// tenant is who is charged for what a request adds: its account or, for admins and
// where there are no accounts, its connection.
type tenant struct {
	account    string
	connection int64
}

func tenantOf(who access.Principal) tenant {
	if who.IsAdmin() {
		return tenant{connection: who.Connection()}
	}
	return tenant{account: who.Account().AccessKey}
}

func (t tenant) String() string {
	if t.account != "" {
		return fmt.Sprintf("account %q", t.account)
	}
	return "one connection"
}

// Quota bounds the memory of things of one kind, such as topics, and shares it among the
// tenants. Measuring is costly, so the leader adds up what it lets in, and counts only
// before it would refuse.
type Quota struct {
	// Limit is in bytes.
	Limit int64
	// What names the things in a refusal, and Advice says how to make room.
	What, Advice string
	// Count visits each thing with its memory.
	Count func(visit func(name string, size int))
	// Settle waits until Count sees all that was let in.
	Settle func() error

	mu      sync.Mutex
	used    int64
	tenants map[tenant]*tenantUse
	// payers is, by name, the tenant that first added to a thing during this leadership.
	payers map[string]*tenantUse
	// trusted is until when a count may be the reason for a refusal.
	trusted time.Time
}

type tenantUse struct {
	tenant
	size int64
	// estimated is set once size has grown since the last count.
	estimated bool
}

// Take lets a thing grow by size, or says that there is no room.
func (q *Quota) Take(who access.Principal, name string, size int) error {
	if size <= 0 {
		return nil
	}
	asker := tenantOf(who)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.tenants == nil {
		q.tenants, q.payers = map[tenant]*tenantUse{}, map[string]*tenantUse{}
		q.recount()
	}
	payer := q.payerOf(asker, name)
	fits := func() bool { return memory.MayGrow(payer.size+int64(size), q.used+int64(size), q.Limit) }
	if !fits() && (payer.estimated || time.Now().After(q.trusted)) {
		if err := q.Settle(); err != nil {
			return err
		}
		q.recount()
		payer = q.payerOf(asker, name)
	}
	if !fits() {
		return message.Errorf(message.Forbidden, "no room for more %s: they take %s of the %s that this node's memory allows, and %v has its share (%s): %s",
			q.What, humanize.IBytes(uint64(q.used)), humanize.IBytes(uint64(q.Limit)), payer.tenant, humanize.IBytes(uint64(payer.size)), q.Advice)
	}
	q.used, payer.size, payer.estimated = q.used+int64(size), payer.size+int64(size), true
	if q.payers[name] == nil {
		q.tenants[payer.tenant], q.payers[strings.Clone(name)] = payer, payer
	}
	return nil
}

func (q *Quota) payerOf(asker tenant, name string) *tenantUse {
	if payer := q.payers[name]; payer != nil {
		return payer
	}
	if payer := q.tenants[asker]; payer != nil {
		return payer
	}
	return &tenantUse{tenant: asker}
}

// recount also forgets the things that are gone, and the tenants that have none left.
func (q *Quota) recount() {
	start := time.Now()
	for _, use := range q.tenants {
		use.size, use.estimated = 0, false
	}
	payers := map[string]*tenantUse{}
	q.used = 0
	q.Count(func(name string, size int) {
		q.used += int64(size)
		if payer := q.payers[name]; payer != nil && size > 0 {
			payers[name] = payer
			payer.size += int64(size)
		}
	})
	maps.DeleteFunc(q.tenants, func(_ tenant, use *tenantUse) bool { return use.size == 0 })
	q.payers, q.trusted = payers, start.Add(recountShare*time.Since(start))
}
