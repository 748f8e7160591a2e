// Package admission keeps a node within its memory, whatever its clients do. It knows
// no wire protocol.
//
// The Plan divides the memory limit among its uses. Three tools enforce the parts:
//   - A Budget counts bytes and never blocks. Its user decides what happens beyond the limit.
//   - A semaphore makes its users wait in order: Slots, or x/sync's for uses of differing size.
//   - The fair queue makes them wait in an order that a flood cannot take over.
//
// Connections applies them to sockets, and Requests to the work that a request causes.
// One overall cap shrinks their budgets as the rest of the process's memory grows.
//
// Invariants:
//   - A budget waits only for its own users, and never shrinks below its floor.
//   - While memory is plentiful, a small request takes no lock here.
//   - Every wait ends: one user of the fair queue may always proceed, and a connection
//     that stalls while it holds memory that others wait for is closed.
package admission
