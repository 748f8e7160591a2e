// Package pause waits for a time, unless the work is called off.
package pause

import (
	"context"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

var origin = time.Now()

// ToTick returns the time to the next multiple of interval. Chores that wait this
// long come due together, so an idle process wakes once for all of them.
func ToTick(interval time.Duration) time.Duration { return interval - time.Since(origin)%interval }

// UntilTick is For(ctx, ToTick(interval)).
func UntilTick(ctx context.Context, interval time.Duration) bool { return For(ctx, ToTick(interval)) }
