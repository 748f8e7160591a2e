package store_test

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"os"
	"testing"
)

// The sizes that docs/storage.md gives.
const (
	segmentHeader = 32
	entryHeader   = 32
)

// TestMain fixes the seed. To explore, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// filler returns data that differs for each entry.
func filler(index, term uint64, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], index)
	binary.BigEndian.PutUint64(seed[8:], term)
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}
