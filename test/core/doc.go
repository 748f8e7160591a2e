// Package core holds the benchmark of failover, which "make bench-failover"
// runs, and the test that needs a small file system of its own.
package core
