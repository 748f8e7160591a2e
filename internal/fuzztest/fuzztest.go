// Package fuzztest holds what the fuzz targets share.
package fuzztest

import (
	"runtime/metrics"
	"testing"
)

const (
	// perByte allows for the worst honest case: "{}," becomes a struct in a slice that grows.
	perByte = 512
	slack   = 4 << 20
)

// Bounded runs parse, and fails the test if it allocates out of proportion to the
// size of its input. fixed is what it may take beyond that, whatever the input.
func Bounded(t testing.TB, size, fixed int, parse func()) {
	t.Helper()
	before := allocated()
	parse()
	if used, limit := allocated()-before, uint64(perByte*size+fixed+slack); used > limit {
		t.Fatalf("%d bytes of input took %d bytes of memory, and the limit is %d", size, used, limit)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
