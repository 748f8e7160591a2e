package admission

import (
	"runtime"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/memory"
)

// Budget counts the bytes in use against a limit. It never blocks, and takes no lock.
type Budget struct {
	limit, used atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget {
	b := new(Budget)
	b.resize(limit)
	return b
}

func (b *Budget) resize(limit int64) { b.limit.Store(limit) }

// Add counts n more bytes, or fewer if n is negative, and returns the total.
func (b *Budget) Add(n int64) int64 { return b.used.Add(n) }

// Used returns the total.
func (b *Budget) Used() int64 { return b.used.Load() }

// Exceeded reports whether the total is above the limit.
func (b *Budget) Exceeded() bool { return b.used.Load() > b.limit.Load() }

// Allowance is one user's share of a Budget, by the rule of memory.MayGrow. What it has
// taken returns to the budget when it is garbage collected, so it needs no closing.
type Allowance struct {
	budget *Budget
	// own starts below zero by what is free. Only the part above zero counts in the budget.
	own *atomic.Int64
}

// Allowance returns that of a new user, who has free bytes besides, however full the budget is.
func (b *Budget) Allowance(free int64) *Allowance {
	a := &Allowance{budget: b, own: new(atomic.Int64)}
	a.own.Store(-free)
	runtime.AddCleanup(a, func(own *atomic.Int64) { b.Add(-max(own.Load(), 0)) }, a.own)
	return a
}

// Take reports whether the user may have n more bytes, and counts them if so.
func (a *Allowance) Take(n int) bool {
	own, used := a.add(int64(n))
	if n <= 0 || own == 0 || memory.MayGrow(own, used, a.budget.limit.Load()) {
		return true
	}
	a.Return(n)
	return false
}

// Force counts n more bytes, whatever the budget has left.
func (a *Allowance) Force(n int) { a.add(int64(n)) }

// Return undoes Take or Force.
func (a *Allowance) Return(n int) { a.add(-int64(n)) }

func (a *Allowance) add(n int64) (own, used int64) {
	defer runtime.KeepAlive(a)
	after := a.own.Add(n)
	own = max(after, 0)
	return own, a.budget.Add(own - max(after-n, 0))
}
