package fsm

import (
	"cmp"
	"slices"
)

// These bound the holdings at about 300 KiB of a checkpoint.
const (
	maxHoldings = 512
	maxParts    = 16
)

const kindChargeDisk kind = 70

// DiskUser is a holder of disk space, such as a topic or an account.
type DiskUser struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (h DiskUser) compare(other DiskUser) int {
	return cmp.Or(cmp.Compare(h.Kind, other.Kind), cmp.Compare(h.Name, other.Name))
}

// holding estimates how much of the log a holder has written. It is never changed in
// place, and neither is the state's list of them, so snapshots share both.
type holding struct {
	DiskUser
	// Parts is oldest first.
	Parts []heldPart `json:"parts"`
}

// heldPart is some bytes, taken to be spread evenly between two positions.
type heldPart struct {
	From  int64 `json:"from"`
	To    int64 `json:"to"`
	Bytes int64 `json:"bytes"`
}

// after returns how many of the bytes lie after a position.
func (h holding) after(base int64) (bytes int64) {
	const steps = 1 << 10 // integers only, since Commit decides by it
	for _, p := range h.Parts {
		if p.From >= base {
			bytes += p.Bytes
		} else if p.To > base {
			bytes += p.Bytes * ((p.To - base) * steps / (p.To - p.From)) / steps
		}
	}
	return bytes
}

// with adds bytes at a position. Beyond maxParts, it joins the two neighbours that have the fewest.
func (h holding) with(position, bytes, base int64) holding {
	parts := slices.DeleteFunc(slices.Clone(h.Parts), func(p heldPart) bool { return p.To <= base })
	parts = append(parts, heldPart{position, position, bytes})
	if len(parts) > maxParts {
		least := 0
		for i := range len(parts) - 1 {
			if parts[i].Bytes+parts[i+1].Bytes < parts[least].Bytes+parts[least+1].Bytes {
				least = i
			}
		}
		a, b := parts[least], parts[least+1]
		parts = slices.Replace(parts, least, least+2, heldPart{a.From, b.To, a.Bytes + b.Bytes})
	}
	return holding{h.DiskUser, parts}
}

func findHolding(holdings []holding, holder DiskUser) (int, bool) {
	return slices.BinarySearchFunc(holdings, holder, holding.compare)
}

// Charge is what a holder has written since its last one.
type Charge struct {
	DiskUser
	Bytes int64 `json:"bytes"`
}

// ChargeDisk records who has written the recent part of the log, up to Position.
type ChargeDisk struct {
	Position int64    `json:"position"`
	Charges  []Charge `json:"charges"`
}

func (ChargeDisk) kind() kind { return kindChargeDisk }

func (c ChargeDisk) apply(a *applier) Outcome {
	base := a.SegmentAfter(-1).Position
	holdings := slices.DeleteFunc(slices.Clone(a.Holdings), func(h holding) bool { return h.after(base) == 0 })
	for _, charge := range c.Charges {
		held := holding{DiskUser: charge.DiskUser}
		at, found := findHolding(holdings, charge.DiskUser)
		if !found && len(holdings) == maxHoldings {
			// It takes over the smallest one's bytes, or newcomers could push each other out
			// for ever. So no holder counts for less than it has, or for a 512th of the sum more.
			smallest := slices.MinFunc(holdings, func(x, y holding) int { return cmp.Compare(x.after(base), y.after(base)) })
			at, found = findHolding(holdings, smallest.DiskUser)
		}
		if found {
			held.Parts = holdings[at].Parts
			holdings = slices.Delete(holdings, at, at+1)
			at, _ = findHolding(holdings, charge.DiskUser)
		}
		holdings = slices.Insert(holdings, at, held.with(c.Position, charge.Bytes, base))
	}
	a.Holdings = holdings
	return Done
}

// Held estimates how many bytes of the retained log have been charged to a holder.
func (r *Replica) Held(holder DiskUser) (bytes int64) {
	r.view(func(s *replicaState) {
		if at, found := findHolding(s.Holdings, holder); found {
			bytes = s.Holdings[at].after(s.SegmentAfter(-1).Position)
		}
	})
	return bytes
}
