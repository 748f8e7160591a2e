// Package remoting is RocketMQ's remoting protocol: frames, codes, headers,
// bodies, message records and connections. It holds no broker policy, and both
// the server and the SDK are built on it.
//
// Invariants:
//   - A decoded Command points into the buffer it was read into. That buffer is
//     never reused, so keeping a Command is safe, but keeping one short string
//     of it keeps the whole buffer: clone what you store for long.
//   - Memory is taken as bytes arrive, never on the word of a length field.
//   - A reply uses the header form, JSON or binary, of its request.
package remoting
