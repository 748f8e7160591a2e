// Package core holds the benchmarks of sending and failover, which "make bench"
// runs, and the test that needs a small file system of its own.
package core
