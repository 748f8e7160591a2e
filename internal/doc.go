// Package internal has no code. Its folders are of three kinds.
//
// Parts of the product:
//   - admission: the memory plan, and the budgets that enforce it
//   - disk: a member's free and reserved space
//   - inspect: what the command line and the console show alike
//   - memory: the process's memory limit, and the rule for sharing a part of it
//   - pause: a sleep that can be called off
//   - peer: the listener and the dialling between nodes
//   - relay: clients' connections, through changes of leader
//   - repair: finding and mending damage in the log
//   - secure: TLS and the cluster key
//   - trunk: many streams over one connection between nodes
//
// Used by both the product and tests:
//   - procs: child processes and reserved ports
//
// Test support, which a test here keeps out of what users run and import:
//   - e2e: tests of real processes through the wire
//   - faultfs: a disk that fails
//   - fuzztest: what the fuzz targets share
//   - grpctest: a gRPC client for tests
//   - importrule: the check of the import rule
//   - procs/procstest: groups of processes that end with a test
package internal
