package procstest

import (
	"path/filepath"
	"testing"

	"github.com/keelmq/keelmq/internal/procs"
)

// Init runs "keelmq init" with args, and returns the folder that it wrote.
func Init(t testing.TB, args ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "config")
	if err := procs.Init(Binary(t), dir, args...); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Keys is the files that protect nodes on 127.0.0.1.
type Keys = procs.Keys

// NewKeys has "keelmq init" make Keys.
func NewKeys(t testing.TB) Keys {
	t.Helper()
	keys, err := procs.NewKeys(Binary(t), filepath.Join(t.TempDir(), "config"))
	if err != nil {
		t.Fatal(err)
	}
	return keys
}
