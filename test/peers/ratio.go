package main

import "slices"

// spread is a median with the range around it.
type spread struct{ median, low, high float64 }

func summarize(values []float64) spread {
	if len(values) == 0 {
		return spread{}
	}
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return spread{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

// over divides the medians. Rounds of two systems are not pairs, so the range is that of any round over any other.
func (s spread) over(other spread) spread {
	return spread{s.median / other.median, s.low / other.high, s.high / other.low}
}

// reaches reports whether value is at least as good as bound.
func (q quantity) reaches(value, bound float64) bool {
	if q.lowerIsBetter {
		return value <= bound
	}
	return value >= bound
}

// verdict judges a ratio by its median, and says if its range lies on both sides of the bound.
func (q quantity) verdict(ratio spread, bound float64) string {
	verdict := "missed"
	if q.reaches(ratio.median, bound) {
		verdict = "met"
	}
	if q.reaches(ratio.low, bound) != q.reaches(ratio.high, bound) {
		verdict += ", within the spread"
	}
	return verdict
}

// best returns the rival with the best median, or the first if none has a figure.
func (r *results) best(q quantity, among []cell) (best cell, figure spread, found bool) {
	best = among[0]
	for _, rival := range among {
		if f, ok := r.Systems[rival.system].figure(rival.row); ok && (!found || q.reaches(f.median, figure.median)) {
			best, figure, found = rival, f, true
		}
	}
	return best, figure, found
}
