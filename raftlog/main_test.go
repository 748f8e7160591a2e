package raftlog

import (
	flags "flag" // the package has a function of that name
	"os"
	"testing"
)

// TestMain fixes the seed. To explore, pass -rapid.seed=0 -rapid.checks=10000.
func TestMain(m *testing.M) {
	if err := flags.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
