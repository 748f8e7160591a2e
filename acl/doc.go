// Package acl is keelmq's accounts and their rights, and the gate that tells who is
// behind a request. It knows no wire protocol, and nothing of the server: the SDK imports it.
//
// Invariants:
//   - A Table never changes. A change of the accounts makes a new one.
//   - The node that a client reached proves who is asking, and gives the
//     request a token that says so. The leader decides what that
//     caller may do from its own Table, so a replica that lags grants nothing.
//   - A Secret prints as a placeholder. Only JSON holds its text.
package acl
