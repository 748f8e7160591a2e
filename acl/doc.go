// Package acl is RocketMQ's request signature, and the accounts and rights that
// keelmq checks it against. The SDK imports it, so it imports nothing of the server.
//
// Invariants:
//   - A Table never changes. A change of the accounts makes a new one.
//   - The node that a client reached proves who is asking, and overwrites the
//     request's remark with a stamp that says so. The leader decides what that
//     caller may do from its own Table, so a replica that lags grants nothing.
//   - A Secret prints as a placeholder. Only JSON holds its text.
package acl
