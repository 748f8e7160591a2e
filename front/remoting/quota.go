package remotingfront

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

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

func (s *session) tenant() tenant {
	if who := s.who.Load(); who != nil && !who.IsAdmin() {
		return tenant{account: who.AccessKey}
	}
	return tenant{connection: s.born}
}

func (t tenant) String() string {
	if t.account != "" {
		return fmt.Sprintf("account %q", t.account)
	}
	return "one connection"
}

// quota bounds the memory of things of one kind, such as topics, and shares it among the
// tenants. Measuring is costly, so the leader adds up what it lets in, and counts only
// before it would refuse.
type quota struct {
	limit int64
	// what names the things in a refusal, and advice says how to make room.
	what, advice string
	// count visits each thing with its memory.
	count func(visit func(name string, size int))
	// settle waits until count sees all that was let in.
	settle func() error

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

// take lets a thing grow by size, or says that there is no room.
func (q *quota) take(asker tenant, name string, size int) error {
	if size <= 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.tenants == nil {
		q.tenants, q.payers = map[tenant]*tenantUse{}, map[string]*tenantUse{}
		q.recount()
	}
	payer := q.payerOf(asker, name)
	fits := func() bool { return memory.MayGrow(payer.size+int64(size), q.used+int64(size), q.limit) }
	if !fits() && (payer.estimated || time.Now().After(q.trusted)) {
		if err := q.settle(); err != nil {
			return err
		}
		q.recount()
		payer = q.payerOf(asker, name)
	}
	if !fits() {
		return message.Errorf(message.Forbidden, "no room for more %s: they take %s of the %s that this node's memory allows, and %v has its share (%s): %s",
			q.what, humanize.IBytes(uint64(q.used)), humanize.IBytes(uint64(q.limit)), payer.tenant, humanize.IBytes(uint64(payer.size)), q.advice)
	}
	q.used, payer.size, payer.estimated = q.used+int64(size), payer.size+int64(size), true
	if q.payers[name] == nil {
		q.tenants[payer.tenant], q.payers[strings.Clone(name)] = payer, payer
	}
	return nil
}

func (q *quota) payerOf(asker tenant, name string) *tenantUse {
	if payer := q.payers[name]; payer != nil {
		return payer
	}
	if payer := q.tenants[asker]; payer != nil {
		return payer
	}
	return &tenantUse{tenant: asker}
}

// recount also forgets the things that are gone, and the tenants that have none left.
func (q *quota) recount() {
	start := time.Now()
	for _, use := range q.tenants {
		use.size, use.estimated = 0, false
	}
	payers := map[string]*tenantUse{}
	q.used = 0
	q.count(func(name string, size int) {
		q.used += int64(size)
		if payer := q.payers[name]; payer != nil && size > 0 {
			payers[name] = payer
			payer.size += int64(size)
		}
	})
	maps.DeleteFunc(q.tenants, func(_ tenant, use *tenantUse) bool { return use.size == 0 })
	q.payers, q.trusted = payers, start.Add(recountShare*time.Since(start))
}
